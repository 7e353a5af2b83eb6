// Stores a quantized matrix as safetensors: the length of a JSON header, the header, and the arrays' bytes.
//
// In version 1 the checksum is that of the arrays' bytes. In version 2 it is that of the header's text with
// that first checksum in its place, and so covers both. Version 2 also adds `offsets` and `group_length`.
// Version 3 adds the block-scaled formats and `tensor_scale`. Integers are still written as version 2, which
// older readers open.
#include "runtime/packing/BlockFormats.h"
#include "runtime/packing/Codes.h"
#include "runtime/storage/Files.h"
#include "runtime/storage/Writing.h"
#include "tlc/Error.h"
#include "tlc/Quantized.h"

#include "llvm/Support/CheckedArithmetic.h"
#include "llvm/Support/EndianStream.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/xxhash.h"

#include <array>
#include <cstring>
#include <vector>

namespace tlc {
namespace {

namespace json = llvm::json;
using llvm::StringRef;

constexpr StringRef kFormat = "tlc.quantized";
constexpr StringRef kFirstVersion = "1";
constexpr StringRef kIntegerVersion = "2";
constexpr StringRef kVersion = "3";
constexpr StringRef kMetadata = "__metadata__";
constexpr std::size_t kLengthBytes = 8;
/// The JSON parser recurses, so a header must be too short to exhaust the stack.
constexpr std::size_t kMaxHeaderBytes = 2048;

struct TypeName {
  StringRef ours;
  StringRef theirs;
};
constexpr auto kTypeNames = std::to_array<TypeName>({{"uint8", "U8"},
                                                     {"int8", "I8"},
                                                     {"int32", "I32"},
                                                     {"float16", "F16"},
                                                     {"bfloat16", "BF16"},
                                                     {"float32", "F32"}});

std::string checksumOf(StringRef data) { return fmt::format("{:016x}", llvm::xxh3_64bits(data)); }

std::optional<Array> readArray(const json::Object& header, StringRef name, StringRef data) {
  const json::Value* entry = header.get(name);
  if (!entry)
    return std::nullopt;
  std::string dtype;
  Shape shape;
  Shape offsets;
  json::Path::Root root;
  json::ObjectMapper fields(*entry, root);
  const bool isComplete = fields && fields.map("dtype", dtype) && fields.map("shape", shape) &&
                          fields.map("data_offsets", offsets);
  const auto* type = std::ranges::find(kTypeNames, StringRef(dtype), &TypeName::theirs);
  auto damaged = [&] { return Error(fmt::format("its entry for {} is damaged", name.str())); };
  if (!isComplete || type == kTypeNames.end() || offsets.size() != 2 || offsets[0] < 0 ||
      offsets[0] > offsets[1] || std::cmp_greater(offsets[1], data.size()))
    throw damaged();
  std::optional<std::int64_t> bytes = dataTypeOf(type->ours).bits / 8;
  for (const std::int64_t extent : shape)
    bytes = bytes ? llvm::checkedMul(*bytes, extent) : bytes;
  if (bytes != offsets[1] - offsets[0])
    throw damaged();
  Array array(shape, type->ours);
  std::copy_n(reinterpret_cast<const std::byte*>(data.data()) + offsets[0], *bytes, array.bytes().data());
  return array;
}

/// In the order of their bytes.
std::vector<std::pair<StringRef, const Array*>> arraysOf(const Quantized& weights) {
  std::vector<std::pair<StringRef, const Array*>> arrays;
  if (weights.order)
    arrays.emplace_back("order", &*weights.order);
  if (weights.tensorScale)
    arrays.emplace_back("tensor_scale", &*weights.tensorScale);
  arrays.emplace_back("scales", &weights.scales);
  if (weights.offsets)
    arrays.emplace_back("offsets", &*weights.offsets);
  arrays.emplace_back("codes", &weights.codes);
  if (weights.zeros)
    arrays.emplace_back("zeros", &*weights.zeros);
  return arrays;
}

json::Object headerOf(const Quantized& weights, StringRef version, StringRef checksum) {
  json::Object header;
  std::size_t end = 0;
  for (const auto& [name, array] : arraysOf(weights)) {
    const std::size_t start = std::exchange(end, end + array->bytes().size());
    const std::string dtype = array->dtype();
    header[name] =
        json::Object{{"dtype", std::ranges::find(kTypeNames, StringRef(dtype), &TypeName::ours)->theirs},
                     {"shape", array->shape()},
                     {"data_offsets", {start, end}}};
  }
  json::Object metadata{{"format", kFormat},
                        {"version", version},
                        {"dtype", weights.dtype},
                        {"columns", std::to_string(weights.columns)},
                        {"layout", weights.interleaved ? "interleaved" : "plain"},
                        {"checksum", checksum}};
  if (weights.groupLength)
    metadata["group_length"] = std::to_string(*weights.groupLength);
  header[kMetadata] = std::move(metadata);
  return header;
}

/// A header's text, with another checksum in it.
std::string withChecksum(std::string text, StringRef checksum) {
  constexpr StringRef kKey = R"("checksum":")";
  const std::size_t key = text.find(kKey);
  return key == std::string::npos ? text : text.replace(key + kKey.size(), checksum.size(), checksum);
}

StringRef fieldOf(const json::Object* header, StringRef name) {
  const json::Object* metadata = header ? header->getObject(kMetadata) : nullptr;
  return metadata ? metadata->getString(name).value_or("") : "";
}

/// Any error means that the file is damaged.
Quantized readWeights(const json::Object& header, StringRef text, StringRef data) {
  auto field = [&](StringRef name) { return fieldOf(&header, name); };
  std::optional<Array> codes = readArray(header, "codes", data);
  std::optional<Array> scales = readArray(header, "scales", data);
  std::int64_t columns = 0;
  if (!codes || !scales || field("columns").getAsInteger(10, columns))
    throw Error("its header lacks the codes, the scales or the number of columns");
  Quantized weights{.dtype = field("dtype").str(),
                    .columns = columns,
                    .codes = std::move(*codes),
                    .scales = std::move(*scales),
                    .zeros = readArray(header, "zeros", data),
                    .order = readArray(header, "order", data),
                    .interleaved = field("layout") == "interleaved"};
  std::string checksum = checksumOf(data);
  if (field("version") != kFirstVersion) {
    weights.offsets = readArray(header, "offsets", data);
    if (std::int64_t length = 0; !field("group_length").getAsInteger(10, length))
      weights.groupLength = length;
    checksum = checksumOf(withChecksum(text.str(), checksum));
  }
  if (field("version") == kVersion)
    weights.tensorScale = readArray(header, "tensor_scale", data);
  validate(weights);
  if (field("checksum") != checksum)
    throw Error("its checksum does not match");
  // This is all that guards the header of version 1.
  std::size_t bytes = 0;
  for (const auto& [name, array] : arraysOf(weights))
    bytes += array->bytes().size();
  if (bytes != data.size() || header != headerOf(weights, field("version"), checksum))
    throw Error("its header is not the one that tlc writes for such weights");
  return weights;
}

Quantized parse(StringRef file) {
  const std::uint64_t length = file.size() < kLengthBytes ? 0 : llvm::support::endian::read64le(file.data());
  const StringRef text = file.substr(kLengthBytes, length > kMaxHeaderBytes ? 0 : length);
  llvm::Expected<json::Value> parsed = json::parse(text);
  const json::Object* header = parsed ? parsed->getAsObject() : nullptr;
  llvm::consumeError(parsed.takeError());
  if (!header || fieldOf(header, "format") != kFormat)
    throw Error("it is not a file of quantized weights that tlc saved");
  if (const StringRef version = fieldOf(header, "version");
      !llvm::is_contained({kFirstVersion, kIntegerVersion, kVersion}, version))
    throw Error(fmt::format("its format has version {}, and this tlc reads versions {} to {}", version.str(),
                            kFirstVersion.str(), kVersion.str()));
  try {
    return readWeights(*header, text, file.substr(kLengthBytes + length));
  } catch (const Error& error) {
    throw Error("it is damaged: " + error.diagnostics().front().message);
  }
}

} // namespace

void saveQuantized(const Quantized& weights, const std::string& path) {
  validate(weights);
  std::string data;
  for (const auto& [name, array] : arraysOf(weights))
    data.append(reinterpret_cast<const char*>(array->bytes().data()), array->bytes().size());
  const std::string checksum = checksumOf(data);
  const StringRef version = packing::findBlockFormat(weights.dtype) ? kVersion : kIntegerVersion;
  std::string text = llvm::formatv("{0}", json::Value(headerOf(weights, version, checksum)));
  text.resize(llvm::alignTo(text.size(), kLengthBytes), ' ');
  text = withChecksum(text, checksumOf(text));
  std::array<char, kLengthBytes> length{};
  llvm::support::endian::write64le(length.data(), text.size());
  runtime::writeFile(path, {std::string_view(length.data(), length.size()), text, data});
}

Quantized loadQuantized(const std::string& path) {
  const auto file = llvm::MemoryBuffer::getFile(path);
  try {
    if (!file)
      throw Error(file.getError().message());
    return parse((*file)->getBuffer());
  } catch (const Error& error) {
    throw Error(fmt::format("cannot read {}: {}", path, error.diagnostics().front().message));
  }
}

} // namespace tlc
