// What Debian's archives of LLVM use of a glibc newer than 2.17.
#include <cstdint>
#include <random>

extern "C" {

// Zero is always safe: it makes shared pointers count atomically.
char __libc_single_threaded = 0; // NOLINT(bugprone-reserved-identifier,readability-identifier-naming)

// LLVM names temporary files with it.
std::uint32_t arc4random() noexcept { return std::random_device()(); }
}
