# A toolchain for any Linux with glibc 2.17 or later. TLC_ARCH is x86_64 or aarch64, and TLC_SYSROOT is what
# tools/package/sysroot made for it.

list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES TLC_ARCH TLC_SYSROOT)
set(CMAKE_SYSROOT ${TLC_SYSROOT})
set(CMAKE_LIBRARY_ARCHITECTURE ${TLC_ARCH}-linux-gnu)
if(NOT TLC_ARCH STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${TLC_ARCH})
  # The simulator compiles kernels while a test runs, so CXX names the cross compiler too.
  set(CMAKE_CROSSCOMPILING_EMULATOR env "CXX=clang++-22 --config ${TLC_SYSROOT}/clang.cfg"
      qemu-${TLC_ARCH} -L ${TLC_SYSROOT})
endif()

foreach(language C CXX)
  set(CMAKE_${language}_FLAGS_INIT "--config ${TLC_SYSROOT}/clang.cfg")
endforeach()
# Each binary has private copies of the C++ library and of libgcc's arithmetic, since old systems lack parts of both.
# The unwinder stays the system's, so that exceptions can cross between them.
set(CMAKE_CXX_STANDARD_LIBRARIES
    "-static-libstdc++ -Wl,--exclude-libs,libstdc++.a -lglibc_shims -lgcc -Wl,--as-needed -lpthread -ldl -lrt")
