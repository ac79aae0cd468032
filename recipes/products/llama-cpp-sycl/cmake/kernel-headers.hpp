// What most files of a CPU variant include, to be parsed once for all of them.
#include <algorithm>
#include <array>
#include <cassert>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstring>
#include <functional>
#include <immintrin.h>
#include <memory>
#include <string>
#include <type_traits>
#include <vector>
