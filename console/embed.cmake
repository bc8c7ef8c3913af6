# Writes {"NAME", {BYTES, LENGTH}} to TABLE for each of FILES. The bytes are an array, since C
# promises only 4,095 of them to a string.
set(rows "")
foreach(path ${FILES})
  get_filename_component(name ${path} NAME)
  file(SIZE ${path} length)
  file(READ ${path} hex HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${hex}")
  string(APPEND rows "{\"${name}\", {(const char *)(const unsigned char[]){${bytes}}, ${length}}},\n")
endforeach()
file(WRITE ${TABLE} "${rows}")
