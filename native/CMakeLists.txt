add_subdirectory(switch)

find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)
find_package(ZLIB REQUIRED)
find_library(ARCHIVE_LIBRARY archive REQUIRED)
find_library(HYPERSCAN_LIBRARY hs REQUIRED)
find_library(PCAP_LIBRARY pcap REQUIRED)
find_library(PCRE2_LIBRARY pcre2-8 REQUIRED)
find_path(RAPIDJSON_INCLUDE_DIR rapidjson/writer.h REQUIRED)

nanobind_add_module(worker NB_SUPPRESS_WARNINGS NOMINSIZE)
# A folder is one unit: that compiles in a third of the time, and a stage's calls can be inlined.
foreach(stage source decode flow stream detect log worker python)
  file(GLOB sources CONFIGURE_DEPENDS ${stage}/*.cpp)
  target_sources(worker PRIVATE ${sources})
  set_source_files_properties(${sources} PROPERTIES UNITY_GROUP ${stage})
endforeach()
set_target_properties(worker PROPERTIES OUTPUT_NAME native UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
target_include_directories(worker PRIVATE . ${PROJECT_SOURCE_DIR}/p4src)
target_include_directories(worker SYSTEM PRIVATE ${RAPIDJSON_INCLUDE_DIR})
target_compile_options(worker PRIVATE -O2 ${MOBIUS_WARNINGS})
target_link_libraries(worker PRIVATE OpenSSL::Crypto ZLIB::ZLIB ${ARCHIVE_LIBRARY}
  ${HYPERSCAN_LIBRARY} ${PCAP_LIBRARY} ${PCRE2_LIBRARY})
install(TARGETS worker LIBRARY DESTINATION mobius/_shared)
