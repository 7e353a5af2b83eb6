# Runs emitted source on the host.
set(Boost_USE_STATIC_LIBS ON)
find_package(Boost REQUIRED CONFIG COMPONENTS context)

set(models Architecture.cpp AsyncCopies.cpp Barriers.cpp Block.cpp Fragments.cpp LaneMeetings.cpp Matrix.cpp Mbarriers.cpp Memory.cpp
    MmaForms.cpp Ordering.cpp Perturbation.cpp RegisterPool.cpp Scheduler.cpp Shadow.cpp TensorCopies.cpp
    TensorMaps.cpp Tmem.cpp TmemProducts.cpp TmemShadow.cpp WarpInstructions.cpp Warpgroups.cpp)
tlc_component(tlc_simulator ${models} HostLibrary.cpp Simulator.cpp
  LINKS tlc_runtime_base tlc_templates tlc_llvm_support Boost::context)
# Most tests spend their time here, whatever the kind of build.
set_source_files_properties(${models} PROPERTIES COMPILE_OPTIONS -O2)
