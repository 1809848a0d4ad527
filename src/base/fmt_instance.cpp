// Clang 18 and later mangle this function's name differently from the GCC that built the system's fmt 9.

#include <fmt/format.h>

#if FMT_VERSION < 100000
template void fmt::detail::vformat_to<char>(buffer<char>&, string_view, basic_format_args<format_context>, locale_ref);
#endif
