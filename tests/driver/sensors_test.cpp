#include <gmock/gmock.h>

#include <map>
#include <sstream>

#include <outlive/observe.hpp>

#include "driver/stand_in.hpp"

namespace outlive::test {
namespace {

class Sensors : public OverStandIn {
 protected:
  using Readings = std::map<std::string, double>;

  Readings of_the_second_card() const {
    set("cards", 2);
    Readings readings;
    std::istringstream page(metrics({Device::open("cuda:1", {.spares = 0})}));
    for (std::string line; std::getline(page, line);) {
      if (line.starts_with("outlive_gpu_"))
        readings[line.substr(0, line.find('{'))] = std::stod(line.substr(line.rfind(' ')));
    }
    return readings;
  }
};

TEST_F(Sensors, AWholeCardHasAllFour) {
  EXPECT_EQ(of_the_second_card(), (Readings{{"outlive_gpu_temperature_celsius", 41},
                                            {"outlive_gpu_power_watts", 250.5},
                                            {"outlive_gpu_clock_hertz", 1.98e9},
                                            {"outlive_gpu_utilization_ratio", 0.75}}));
}

TEST_F(Sensors, AMigSliceHasThoseOfItsCard) {
  set("mig", 1);
  EXPECT_EQ(of_the_second_card(), (Readings{{"outlive_gpu_temperature_celsius", 41},
                                            {"outlive_gpu_power_watts", 250.5},
                                            {"outlive_gpu_clock_hertz", 1.98e9}}));
}

}  // namespace
}  // namespace outlive::test
