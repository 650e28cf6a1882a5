cmake_minimum_required(VERSION 3.22)
project(mobius LANGUAGES CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

# Off for users, whose newer compiler may know newer warnings; `make test` turns it on.
option(MOBIUS_WERROR "Treat compiler warnings as errors" OFF)
set(MOBIUS_WARNINGS -Wall -Wextra $<$<BOOL:${MOBIUS_WERROR}>:-Werror>)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind CONFIG REQUIRED)

add_subdirectory(native)
