#pragma once

#include "backend/engine.hpp"
#include "backend/nvtx.hpp"

namespace outlive::detail {

// Issues each command of an actor inside an NVTX range.
class Annotated final : public LibraryActor {
 public:
  explicit Annotated(std::unique_ptr<LibraryActor> actor) : actor_(std::move(actor)) {}

  void issue(Opcode opcode, Reader fields, const Call& call) override {
    nvtx::push(std::string(row(opcode).name));
    try {
      actor_->issue(opcode, fields, call);
    } catch (...) {
      nvtx::pop();
      throw;
    }
    nvtx::pop();
  }

 private:
  std::unique_ptr<LibraryActor> actor_;
};

}  // namespace outlive::detail
