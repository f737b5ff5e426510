#include <new>

#include <outlive/error.hpp>

namespace outlive {

Error::Error(ErrorKind kind, const std::string& message, bool may_have_run)
    : std::runtime_error(message), kind_(kind), may_have_run_(may_have_run) {}

Error Error::current() {
  const auto standing_for = [](const char* message) {
    Error error(ErrorKind::exception, message);
    error.original_ = std::current_exception();
    return error;
  };
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorKind::out_of_memory, "out of host memory"};
  } catch (const std::exception& exception) {
    return standing_for(exception.what());
  } catch (...) {
    return standing_for("an exception that is not a std::exception");
  }
}

void Error::rethrow() const {
  if (original_) std::rethrow_exception(original_);
  throw Error(*this);
}

}  // namespace outlive
