// What fmt's library would hold, compiled from its headers. The functions are weak, so that a program may link fmt too.

#ifndef FMT_HEADER_ONLY
#define FMT_HEADER_ONLY
// With this guard set, format.h leaves the definitions to the second include.
#define FMT_FORMAT_INL_H_
#include <fmt/format.h>
#undef FMT_FORMAT_INL_H_
#undef FMT_FUNC
#define FMT_FUNC __attribute__((weak))
#include <fmt/format-inl.h>
#endif
