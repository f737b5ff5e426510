# Unpacks NVIDIA's wheels, which hold headers and libraries, into OUTLIVE_WHEELS_DIRECTORY.

# A checkout's builds share one folder. pip needs only the headers, since it installs the libraries.
if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  set(default ${PROJECT_SOURCE_DIR}/build/wheels)
else()
  set(default ${PROJECT_BINARY_DIR}/wheels)
endif()
set(OUTLIVE_WHEELS_DIRECTORY ${default} CACHE PATH "Where NVIDIA's wheels are unpacked")

# Sets `result` to a command that runs pip, which Debian and uv leave out of their Pythons.
function(outlive_find_pip result)
  find_program(python NAMES ${Python_EXECUTABLE} python3 NO_CACHE)
  if(NOT python)
    set(python python3)  # Running it then fails, with the advice below.
  endif()
  # pip hides itself from the builds that it starts, by this variable.
  set(plain ${CMAKE_COMMAND} -E env --unset=PYTHONPATH)
  execute_process(COMMAND ${plain} ${python} -c "import pip" RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    execute_process(COMMAND ${plain} ${python} -m venv ${PROJECT_BINARY_DIR}/pip)
    set(python ${PROJECT_BINARY_DIR}/pip/bin/python)
  endif()
  set(${result} ${plain} ${python} -m pip PARENT_SCOPE)
endfunction()

# Unpacks `archive` by way of `scratch`. Its dist-info folder marks it as unpacked, so that comes last.
function(outlive_unpack_wheel archive scratch)
  if(SKBUILD)
    set(only PATTERNS "*include/*" "*.dist-info/*")
  endif()
  file(ARCHIVE_EXTRACT INPUT ${archive} DESTINATION ${scratch} ${only} TOUCH)
  file(GLOB_RECURSE files RELATIVE ${scratch} ${scratch}/*)
  list(FILTER files EXCLUDE REGEX "\\.dist-info/")
  foreach(file IN LISTS files)
    cmake_path(GET file PARENT_PATH parent)
    file(MAKE_DIRECTORY ${OUTLIVE_WHEELS_DIRECTORY}/${parent})
    file(RENAME ${scratch}/${file} ${OUTLIVE_WHEELS_DIRECTORY}/${file})
  endforeach()
  file(GLOB marker RELATIVE ${scratch} ${scratch}/*.dist-info)
  file(RENAME ${scratch}/${marker} ${OUTLIVE_WHEELS_DIRECTORY}/${marker})
  file(REMOVE ${archive})
endfunction()

# Fetches those that are not there yet. Each argument is NAME-VERSION, as a wheel's file name starts.
function(outlive_unpack_wheels)
  set(folder ${OUTLIVE_WHEELS_DIRECTORY})
  file(MAKE_DIRECTORY ${folder})
  file(LOCK ${folder} DIRECTORY GUARD FUNCTION)
  set(requirements "")
  foreach(wheel IN LISTS ARGN)
    if(NOT EXISTS ${folder}/${wheel}.dist-info)
      string(REPLACE - == requirement ${wheel})
      list(APPEND requirements ${requirement})
    endif()
  endforeach()
  if(NOT requirements)
    return()
  endif()

  list(JOIN requirements " " names)
  message(NOTICE "Fetching ${names} into ${folder}")
  outlive_find_pip(pip)
  file(REMOVE_RECURSE ${folder}/download)
  # Their Python modules are not used, so the wheel of any Python will do.
  execute_process(COMMAND ${pip} download --quiet --disable-pip-version-check --no-deps
                          --only-binary=:all: --python-version 3.12 --dest ${folder}/download
                          ${requirements} RESULT_VARIABLE failed)
  if(failed)
    message(FATAL_ERROR "pip could not download ${names}. It needs Python 3 and a package index, or "
            "PIP_NO_INDEX=1 and PIP_FIND_LINKS=FOLDER for wheels that you brought. To build with "
            "only what this machine has, pass -DOUTLIVE_NVIDIA_WHEELS=NEVER to CMake, or "
            "-Ccmake.define.OUTLIVE_NVIDIA_WHEELS=NEVER to pip.")
  endif()
  file(GLOB archives ${folder}/download/*.whl)
  foreach(archive IN LISTS archives)
    outlive_unpack_wheel(${archive} ${folder}/download/files)
  endforeach()
  file(REMOVE_RECURSE ${folder}/download)
endfunction()
