// The guide to a C++ service shows a whole program, so nothing here may add to it.

#include "manual/cpp-service/1.inc"
