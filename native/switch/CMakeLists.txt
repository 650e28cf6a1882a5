find_path(PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp REQUIRED)
find_library(PCAP_LIBRARY pcap REQUIRED)

nanobind_add_module(switch_native NOMINSIZE NB_SUPPRESS_WARNINGS
  arrays.cpp blocks.cpp device.cpp entities.cpp filters.cpp forwarding.cpp
  layout.cpp module.cpp pipeline.cpp ports.cpp profile.cpp reads.cpp sweep.cpp table.cpp writes.cpp
  ../log/capture_writer.cpp ../source/fanout.cpp ../source/interface.cpp ../source/offloads.cpp)
# As one unit, it compiles in half the time.
set_target_properties(switch_native PROPERTIES OUTPUT_NAME _native UNITY_BUILD ON
  UNITY_BUILD_BATCH_SIZE 0
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(switch_native PRIVATE .. ${PROJECT_SOURCE_DIR}/p4src ${PROTOZERO_INCLUDE_DIR})
target_compile_options(switch_native PRIVATE -O2 ${MOBIUS_WARNINGS})
target_link_libraries(switch_native PRIVATE ${CMAKE_DL_LIBS} ${PCAP_LIBRARY})
install(TARGETS switch_native LIBRARY DESTINATION mobius/embedded)
install(DIRECTORY include DESTINATION mobius/embedded)

# The package's own programs are translated and compiled now, so that running them needs no compiler.
set(PACKAGE ${PROJECT_SOURCE_DIR}/controller/mobius)
set(PROGRAMS_DIR ${CMAKE_CURRENT_BINARY_DIR}/programs)
file(GLOB PROGRAMS CONFIGURE_DEPENDS ${PACKAGE}/pipeline/*.json)
file(GLOB TRANSLATOR CONFIGURE_DEPENDS ${PACKAGE}/embedded/translate/*.py include/*.hpp)
add_custom_command(
  OUTPUT programs.stamp
  COMMAND ${CMAKE_COMMAND} -E env PYTHONPATH=${PACKAGE}/embedded
    "CXX=${CMAKE_CXX_COMPILER_LAUNCHER} ${CMAKE_CXX_COMPILER}"
    ${Python_EXECUTABLE} -B -m translate ${CMAKE_CURRENT_SOURCE_DIR}/include ${PROGRAMS_DIR} ${PROGRAMS}
  COMMAND ${CMAKE_COMMAND} -E touch programs.stamp
  DEPENDS ${PROGRAMS} ${TRANSLATOR}
  COMMENT "Translating the P4 programs"
  VERBATIM)
add_custom_target(switch_programs ALL DEPENDS programs.stamp)
install(DIRECTORY ${PROGRAMS_DIR} DESTINATION mobius/embedded)
