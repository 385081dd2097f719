// Takes the place of <stdint.h>.
#pragma once

using int8_t = signed char;
using uint8_t = unsigned char;
using int16_t = short;
using uint16_t = unsigned short;
using int32_t = int;
using uint32_t = unsigned;
using uintptr_t = unsigned long;
// These must agree with hiprtc's own header, in the releases where that declares them.
#if defined(__HIPCC_RTC__)
using int64_t = long long;
using uint64_t = unsigned long long;
#else
using int64_t = long;
using uint64_t = unsigned long;
#endif
