# Runs emitted source on the host.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)

set(models
  Architecture.cpp
  Block.cpp
  Memory.cpp
  Ordering.cpp
  Perturbation.cpp
  Scheduler.cpp
  Shadow.cpp
  WarpInstructions.cpp
  copies/AsyncCopies.cpp
  copies/TensorCopies.cpp
  copies/TensorMaps.cpp
  products/Fragments.cpp
  products/Matrix.cpp
  products/MmaForms.cpp
  products/Tmem.cpp
  products/TmemProducts.cpp
  products/TmemShadow.cpp
  products/Warpgroups.cpp
  sync/Barriers.cpp
  sync/LaneMeetings.cpp
  sync/Mbarriers.cpp
  sync/RegisterPool.cpp)
tlc_component(tlc_simulator ${models} HostLibrary.cpp Simulator.cpp
  LINKS tlc_runtime_base tlc_templates tlc_llvm_support Boost::context)
# Most tests spend their time here, whatever the kind of build.
set_source_files_properties(${models} PROPERTIES COMPILE_OPTIONS -O2)
