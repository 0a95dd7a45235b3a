# nucert_add_certification(name PLUGIN target | COMMAND program argument ...
#                          [LEVEL level] [EFFORT effort] [ALLOW departure ...] [WAIVE property ...]
#                          [FLAGS flag ...])
#
# Adds a CTest test that runs `nucert certify`, and leaves name.json, name.xml and name.html in the
# current binary folder. The plugin and the program may each be a target or a path.
function(nucert_add_certification name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "PLUGIN;LEVEL;EFFORT" "COMMAND;ALLOW;WAIVE;FLAGS")
  if(arg_UNPARSED_ARGUMENTS OR arg_KEYWORDS_MISSING_VALUES OR (DEFINED arg_PLUGIN AND DEFINED arg_COMMAND)
     OR NOT (DEFINED arg_PLUGIN OR DEFINED arg_COMMAND))
    message(FATAL_ERROR "usage: nucert_add_certification(name PLUGIN target | COMMAND program ... "
      "[LEVEL level] [EFFORT effort] [ALLOW ...] [WAIVE ...] [FLAGS ...])")
  endif()
  if(NOT TARGET nucert::nucert)
    message(FATAL_ERROR "nucert_add_certification needs the nucert command: build nucert with NUCERT_HARNESS=ON")
  endif()

  set(flags "${arg_FLAGS}")
  foreach(flag level effort allow waive)
    string(TOUPPER ${flag} keyword)
    foreach(value IN LISTS arg_${keyword})
      list(APPEND flags "--${flag}=${value}")
    endforeach()
  endforeach()

  if(DEFINED arg_PLUGIN)
    set(separator --plugin)
    set(subject "${arg_PLUGIN}")
  else()
    set(separator --)
    set(subject "${arg_COMMAND}")
  endif()
  list(GET subject 0 file)
  if(TARGET "${file}")
    string(LENGTH "${file}" length)
    string(SUBSTRING "${subject}" ${length} -1 arguments)
    set(subject "$<TARGET_FILE:${file}>${arguments}")
  endif()

  add_test(NAME ${name} COMMAND nucert::nucert certify --json "${name}.json" --junit "${name}.xml"
    --html "${name}.html" ${flags} ${separator} ${subject})
endfunction()
