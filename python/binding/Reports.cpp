// The order of fields here is that of the dataclasses in tlc/reports.py.
#include "python/binding/Reports.h"

#include <array>
#include <set>

namespace nb = nanobind;

namespace tlc::python {
namespace {

template <typename... Fields>
nb::object record(const char* type, const Fields&... fields) {
  return nb::module_::import_("tlc.reports").attr(type)(toPython(fields)...);
}

} // namespace

nb::object toPython(const std::string& text) {
  return nb::bytes(text.data(), text.size()).attr("decode")("utf-8", "replace");
}

nb::object toPython(const SourceLocation& location) {
  return record("SourceLocation", location.file, location.line, location.column, location.text);
}

nb::object toPython(const Diagnostic::Note& note) { return record("Note", note.message, note.location); }

nb::object toPython(const Diagnostic& diagnostic) {
  constexpr std::array kSeverities = {"error", "warning", "remark"};
  std::string severity = kSeverities.at(static_cast<std::size_t>(diagnostic.severity));
  return record("Diagnostic", severity, diagnostic.message, diagnostic.location, diagnostic.notes,
                diagnostic.render());
}

nb::object toPython(const ParameterInfo& parameter) {
  constexpr std::array kKinds = {"scalar", "tensor", "output"};
  std::string kind = kKinds.at(static_cast<std::size_t>(parameter.kind));
  return record("Parameter", parameter.name, kind, parameter.dtype, parameter.shape, parameter.read,
                parameter.written);
}

nb::object toPython(const SignatureInfo& signature) {
  return record("Signature", signature.name, signature.inputs, signature.outputs, signature.results,
                signature.sizes);
}

nb::object toPython(const TensorType& type) {
  return record("TensorType", type.shape, type.dtype, type.strides);
}

nb::object toPython(const TargetInfo& target) {
  std::set<std::string> operandTypes;
  for (const InstructionInfo& instruction : target.instructions)
    operandTypes.insert(instruction.operandTypes.begin(), instruction.operandTypes.end());
  return record("Target", target.name, target.description, target.sharedBytesPerBlock, target.families,
                target.multiprocessors, std::vector(operandTypes.begin(), operandTypes.end()));
}

nb::object toPython(const KernelInfo& kernel) {
  return record("Launch", kernel.entry, kernel.threads, kernel.sharedBytes, kernel.persistent);
}

nb::object toPython(const KernelResources& resources) {
  return record("KernelResources", resources.entry, resources.registers, resources.stackBytes,
                resources.spillStoreBytes, resources.spillLoadBytes);
}

nb::object toPython(const ResourceReport& report) {
  return record("Resources", report.kernels, report.warnings, report.log);
}

nb::object toPython(const LoopSchedule::Span& span) {
  return record("ScheduledSpan", span.track, span.location, span.begin, span.end);
}

nb::object toPython(const LoopSchedule& schedule) {
  return record("LoopSchedule", schedule.location, schedule.cycles, schedule.steps, schedule.bound,
                schedule.spans);
}

nb::object toPython(const Trace::Site& site) {
  return record("Site", site.kind, site.location, site.steps, site.predictedCycles);
}

// A trace may have a million of them, so they stay tuples.
nb::object toPython(const Trace::Span& span) { return nb::make_tuple(span.site, span.begin, span.end); }

nb::object toPython(const Trace::Track& track) {
  return record("Track", track.kernel, track.block, track.role, track.warpgroup, track.complete, track.spans);
}

void raiseInPython(const Error& error) {
  nb::object raised = record("Error", std::string(error.what()), error.diagnostics());
  PyErr_SetObject(raised.type().ptr(), raised.ptr());
}

} // namespace tlc::python
