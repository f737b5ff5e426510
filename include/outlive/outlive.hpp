#pragma once

#include <outlive/device.hpp>
#include <outlive/task.hpp>
#include <outlive/when_all.hpp>
