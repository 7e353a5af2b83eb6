// The ops that make, read and write buffers.
#include "tools/tlc-interpret/Interpreter.h"

#include <fmt/core.h>

using namespace mlir;

namespace tlc::interpreter {
namespace {

Buffer::Atomic meaningOf(tile::AtomicKind kind) {
  using Kind = Buffer::Atomic::Kind;
  switch (kind) {
  case tile::AtomicKind::Add: return {.fold = Fold::Sum};
  case tile::AtomicKind::Max: return {.fold = Fold::Max};
  case tile::AtomicKind::Min: return {.fold = Fold::Min};
  case tile::AtomicKind::AndBits: return {.fold = Fold::And};
  case tile::AtomicKind::OrBits: return {.fold = Fold::Or};
  case tile::AtomicKind::XorBits: return {.fold = Fold::Xor};
  case tile::AtomicKind::Exchange: return {Kind::Exchange};
  case tile::AtomicKind::Cas: return {Kind::Cas};
  default: return {Kind::Load};
  }
}

tile::BufferType bufferType(Value buffer) { return cast<tile::BufferType>(buffer.getType()); }

/// Throws unless every element lies within the storage.
void checkExtent(const Buffer& buffer) {
  const Point shape = storedShape(buffer.shape, buffer.type);
  std::int64_t first = buffer.origin, end = buffer.origin + buffer.type.bytes();
  for (const auto [extent, stride] : llvm::zip_equal(shape, buffer.strides))
    (stride < 0 ? first : end) += (extent - 1) * stride;
  if (countOf(shape) > 0 && (first < 0 || end > buffer.storage->size))
    throw std::runtime_error(fmt::format("{} spans the bytes from {} to {}, but its memory has {}",
                                         buffer.name, first, end, buffer.storage->size));
}

Buffer viewOf(Buffer buffer, Type type, const Point& shape) {
  if (buffer.strides != rowMajorStrides(buffer.shape, buffer.type))
    throw std::runtime_error(buffer.name + " is not row-major, so it has no view");
  buffer.type = type;
  buffer.shape = shape;
  buffer.strides = rowMajorStrides(shape, type);
  return buffer;
}

} // namespace

void Interpreter::allocate(Value buffer, StringRef name, const Point& shape, const Lanes& lanes) {
  const Type type = typeOf(bufferType(buffer).getElementType());
  const tile::Space space = bufferType(buffer).getSpace();
  const Storage::Owner owner = space == tile::Space::Global  ? Storage::Owner::Grid
                               : space == tile::Space::Local ? Storage::Owner::Lane
                                                             : Storage::Owner::Block;
  Storage storage{owner, countOf(storedShape(shape, type)) * type.bytes()};
  storage.bytes.resize(storage.size * (owner == Storage::Owner::Lane ? lanes.count() : 1));
  tileOf(buffer) = Tile::whole(
      {name.str(), std::make_shared<Storage>(std::move(storage)), type, shape, rowMajorStrides(shape, type)});
}

std::shared_ptr<Storage> Interpreter::memoryNamed(const std::string& name) {
  std::shared_ptr<Storage>& storage = memories_[name];
  if (!storage) {
    const std::string& given = arguments_.memories[name];
    storage = std::make_shared<Storage>(Storage{Storage::Owner::Grid, std::ssize(given)});
    for (const char value : given)
      storage->bytes.push_back({static_cast<std::uint8_t>(value), kAllBits});
  }
  return storage;
}

void Interpreter::bind(tile::TensorOp tensor) {
  allocate(tensor, tensor.getName(), common(tensor.getSizes()), Lanes(1));
  Buffer& buffer = tileOf(tensor).buffer;
  if (const auto found = arguments_.placements.find(buffer.name); found != arguments_.placements.end()) {
    const Placement& placement = found->second;
    if (placement.strides.size() != buffer.shape.size())
      throw std::runtime_error(fmt::format("{} needs {} strides, not {}", buffer.name, buffer.shape.size(),
                                           placement.strides.size()));
    buffer.storage = memoryNamed(placement.memory);
    buffer.origin = placement.origin;
    buffer.strides = placement.strides;
    checkExtent(buffer);
  } else if (tensor.getKind() == tile::TensorKind::Argument) {
    const std::int64_t size = std::exchange(buffer.storage, memoryNamed(buffer.name))->size;
    if (buffer.storage->size != size)
      throw std::runtime_error(
          fmt::format("{} has {} bytes, not {}", buffer.name, buffer.storage->size, size));
  } else if (tensor.getKind() == tile::TensorKind::Output) {
    memories_[buffer.name] = buffer.storage;
  }
}

Words Interpreter::asElements(Value scalar, const Buffer& buffer, const Lanes& lanes) {
  return buffer.type.isPacked ? lanes.convert(words(scalar), typeOf(scalar.getType()), buffer.type)
                              : words(scalar);
}

bool Interpreter::runBufferOp(Operation* op, const Lanes& lanes) {
  if (auto tensor = dyn_cast<tile::TensorOp>(op)) {
    bind(tensor);
  } else if (auto address = dyn_cast<tile::AddressOp>(op)) {
    // Each memory has an address range of its own, far larger than it needs.
    constexpr int kRangeBits = 40;
    const Buffer& buffer = tileOf(address.getTensor()).buffer;
    const std::int64_t range = ranges_.try_emplace(buffer.storage.get(), ranges_.size()).first->second;
    words(address) = Words::uniform(address.getAlong() ? buffer.strides[*address.getAlong()]
                                                       : (range << kRangeBits) + buffer.origin);
  } else if (auto overlapping = dyn_cast<tile::OverlappingOp>(op)) {
    words(overlapping) = Words::uniform(1);
  } else if (auto alloc = dyn_cast<tile::AllocOp>(op)) {
    allocate(alloc, alloc.getName(), alloc.getType().getShape().vec(), lanes);
  } else if (auto view = dyn_cast<tile::ViewOp>(op)) {
    const Point shape = view.getSizes().empty() ? view.getType().getShape().vec() : common(view.getSizes());
    tileOf(view) =
        Tile::whole(viewOf(tileOf(view.getSource()).buffer, typeOf(view.getType().getElementType()), shape));
  } else if (auto windows = dyn_cast<tile::WindowsOp>(op)) {
    Buffer buffer = tileOf(windows.getImage()).buffer;
    buffer.windows = Windows{buffer.shape,
                             common(windows.getPlaces()),
                             windows.getKernel().vec(),
                             windows.getStrides().vec(),
                             windows.getDilations().vec(),
                             windows.getBefore().vec()};
    buffer.shape = common(windows.getSizes());
    tileOf(windows) = Tile::whole(buffer);
  } else if (auto slice = dyn_cast<tile::SliceOp>(op)) {
    tileOf(slice) = {tileOf(slice.getSource()).buffer, common(slice.getOffsets()),
                     slice.getDimensions().vec(), slice.getType().getShape().vec()};
  } else if (auto load = dyn_cast<tile::LoadOp>(op)) {
    // A packed element travels in a wider scalar.
    const Buffer& buffer = tileOf(load.getBuffer()).buffer;
    words(load) = lanes.load(buffer, values(load.getIndices()), nextAccess());
    if (buffer.type.isPacked)
      words(load) = lanes.convert(words(load), buffer.type, typeOf(load.getType()));
  } else if (auto store = dyn_cast<tile::StoreOp>(op)) {
    const Buffer& buffer = tileOf(store.getBuffer()).buffer;
    lanes.store(buffer, values(store.getIndices()), nextAccess(),
                asElements(store.getValue(), buffer, lanes));
  } else if (auto atomic = dyn_cast<tile::AtomicOp>(op)) {
    const Buffer& buffer = tileOf(atomic.getBuffer()).buffer;
    Buffer::Atomic meaning = meaningOf(atomic.getKind());
    meaning.usesPrevious = !atomic->use_empty() && !arguments_.counters.contains(buffer.name);
    meaning.mustBeExact = mustBeExact_;
    words(atomic) =
        lanes.update(buffer, values(atomic.getIndices()), nextAccess(), words(atomic.getValue()),
                     words(atomic.getExpected() ? atomic.getExpected() : atomic.getValue()), meaning);
  } else {
    return false;
  }
  return true;
}

Fold Interpreter::foldOf(tile::Reduction kind) {
  switch (kind) {
  case tile::Reduction::Sum:
  case tile::Reduction::AbsSum: return Fold::Sum;
  case tile::Reduction::Max:
  case tile::Reduction::AbsMax: return Fold::Max;
  case tile::Reduction::Min: return Fold::Min;
  case tile::Reduction::And: return Fold::And;
  case tile::Reduction::Or: return Fold::Or;
  default: return Fold::Xor;
  }
}

bool Interpreter::runTileOp(Operation* op) {
  if (!isa<tile::CopyOp, tile::FillOp, tile::GemmOp, tile::ReduceOp, tile::ScanOp>(op))
    return false;
  TileOperations tiles(nextAccess(), mustBeExact_);
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](tile::CopyOp copy) {
        Tile source = tileOf(copy.getSource()), destination = tileOf(copy.getDestination());
        for (const auto [extent, bound] : llvm::zip(source.shape, common(copy.getBounds())))
          extent = std::clamp<std::int64_t>(bound, 0, extent);
        destination.shape = source.shape;
        tiles.copy(source, destination);
      })
      .Case([&](tile::FillOp fill) {
        const Tile& tile = tileOf(fill.getBuffer());
        common(fill.getValue());
        tiles.fill(tile, asElements(fill.getValue(), tile.buffer, Lanes(1))[0]);
      })
      .Case([&](tile::GemmOp gemm) {
        const Tile &a = tileOf(gemm.getA()), &b = tileOf(gemm.getB());
        const auto optional = [&](Value operand) { return operand ? &tileOf(operand) : nullptr; };
        tiles.gemm(a, b, tileOf(gemm.getC()),
                   {gemm.getTransposeA(), gemm.getTransposeB(), common(gemm.getAccumulate()).front() != 0,
                    optional(gemm.getMetadata()), gemm.getTransposeMetadata(), optional(gemm.getScaleA()),
                    optional(gemm.getScaleB()), gemm.getTf32()});
        if (gemm.getUnwaited())
          rings_.startProduct({a.buffer.storage.get(), b.buffer.storage.get()});
      })
      .Case([&](tile::ReduceOp reduce) {
        const tile::Reduction kind = reduce.getKind();
        const bool ofMagnitudes = kind == tile::Reduction::AbsSum || kind == tile::Reduction::AbsMax;
        tiles.reduce(tileOf(reduce.getSource()), tileOf(reduce.getDestination()),
                     static_cast<int>(reduce.getDimension()),
                     {foldOf(kind), ofMagnitudes, reduce.getAccumulate()});
      })
      .Case([&](tile::ScanOp scan) {
        tiles.scan(tileOf(scan.getSource()), tileOf(scan.getDestination()),
                   static_cast<int>(scan.getDimension()), scan.getReverse());
      });
  return true;
}

} // namespace tlc::interpreter
