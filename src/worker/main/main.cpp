#include "service/inspector.hpp"
#include "worker/worker.hpp"

int main(int count, char** arguments) {
  using namespace outlive::detail;  // NOLINT(google-build-using-namespace)
  return count == 2 && arguments[1] == inspect_flag ? inspector_main()
                                                    : worker_main(count, arguments);
}
