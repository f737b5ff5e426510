// Small operations are bound by the Python around them. So once Python has promoted the operands of
// a function and chosen its loop, a Shortcut serves all later calls with operands of those types.

#include <limits>

#include "loops.hpp"

namespace outlive::python {
namespace {

constexpr std::size_t max_shortcut_operands = 4;

using Objects = nb::typed<nb::tuple, nb::object, nb::ellipsis>;

// What this file knows of the package, which sets it once.
struct Package {
  nb::handle array;       // The class.
  nb::handle open_trace;  // These two are the `get` of a context variable.
  nb::handle open_blocks;
  nb::handle base = PyUnicode_InternFromString("_base");
  nb::handle device = PyUnicode_InternFromString("_device");
  nb::handle job = PyUnicode_InternFromString("_job");
  nb::handle offset = PyUnicode_InternFromString("_offset");
  nb::handle session = PyUnicode_InternFromString("_session");
  nb::handle view = PyUnicode_InternFromString("_view");
};

const Package* package = nullptr;

// What tells the operands of a call apart: the dtype of an array, or the type of a number.
enum OperandCode : std::uint8_t {
  first_dtype = 1,
  python_bool = 64,
  python_int = 65,
  python_float = 66
};

bool holds(DType dtype, std::int64_t whole) {
  return with_type(dtype, [&]<class T>(T /*type*/) {
    if constexpr (std::is_same_v<T, bool>) {
      return whole == 0 || whole == 1;
    } else if constexpr (std::is_integral_v<T>) {
      return std::in_range<T>(whole);
    } else {
      return whole >= -(std::int64_t{1} << 53) && whole <= std::int64_t{1} << 53;
    }
  });
}

// The operands of one call, if all are plain arrays of one device, or Python's real numbers.
class Call {
 public:
  explicit Call(const nb::tuple& arguments) {
    is_plain_ = arguments.size() <= max_shortcut_operands;
    for (const nb::handle each : arguments) is_plain_ = is_plain_ && add(each);
    is_plain_ = is_plain_ && device_.is_valid();
  }

  bool is_plain() const { return is_plain_; }
  std::uint32_t signature() const { return signature_; }
  const Shape& shape() const { return shape_; }
  std::span<const LoopOperand> operands() const { return operands_; }
  const Session& session() const {
    return *nb::inst_ptr<Session>(nb::getattr(device_, package->session));
  }

  // False if an integer does not fit, since Python has several rules for that.
  bool convert_numbers(DType dtype) {
    for (LoopOperand& operand : operands_) {
      auto* number = std::get_if<Scalar>(&operand);
      if (number == nullptr) continue;
      if (number->dtype() == DType::i64 && !holds(dtype, number->to<std::int64_t>())) return false;
      with_type(dtype, [&]<class T>(T /*type*/) { *number = number->to<T>(); });
    }
    return true;
  }

  // As `Array._of` does.
  nb::object array_of(View result) const {
    nb::object made =
        nb::steal(PyType_GenericAlloc(reinterpret_cast<PyTypeObject*>(package->array.ptr()), 0));
    if (!made.is_valid()) throw nb::python_error();
    const nb::object view = nb::cast(std::move(result));
    nb::setattr(made, package->device, device_);
    nb::setattr(made, package->job, nb::none());
    nb::setattr(made, package->offset, nb::int_(0));
    nb::setattr(made, package->view, view);
    nb::setattr(made, package->base, view);
    return made;
  }

 private:
  bool add(nb::handle given) {
    if (operands_.empty()) operands_.reserve(max_shortcut_operands);
    if (given.type().is(package->array)) return add_array(given);
    if (PyFloat_CheckExact(given.ptr()))
      return note(Scalar(PyFloat_AsDouble(given.ptr())), python_float);
    if (PyBool_Check(given.ptr())) return note(Scalar(given.ptr() == Py_True), python_bool);
    if (!PyLong_CheckExact(given.ptr())) return false;
    int overflow = 0;
    const std::int64_t whole = PyLong_AsLongLongAndOverflow(given.ptr(), &overflow);
    return overflow == 0 && note(Scalar(whole), python_int);
  }

  bool add_array(nb::handle array) {
    nb::object device = nb::getattr(array, package->device);
    if (device_.is_valid() && !device.is(device_)) return false;
    if (!nb::getattr(array, package->job).is_none()) return false;
    device_ = std::move(device);
    const View& view = *nb::inst_ptr<View>(nb::getattr(array, package->view));
    return broadcast_with(view.shape()) && note(view, first_dtype + static_cast<int>(view.dtype()));
  }

  bool broadcast_with(Shape other) {
    if (other.size() > shape_.size()) std::swap(other, shape_);
    for (std::size_t axis = 0; axis < other.size(); ++axis) {
      std::int64_t& extent = shape_[axis + shape_.size() - other.size()];
      if (extent == 1) extent = other[axis];
      if (extent != other[axis] && other[axis] != 1) return false;
    }
    return true;
  }

  bool note(const auto& operand, int code) {
    operands_.emplace_back(operand);
    signature_ = signature_ << 8 | static_cast<std::uint32_t>(code);
    return true;
  }

  std::vector<LoopOperand> operands_;
  nb::object device_;
  Shape shape_;
  std::uint32_t signature_ = 0;
  bool is_plain_ = false;
};

// Python's lock guards it.
class Shortcut {
 public:
  // The loop has one result. A reduction is of all axes.
  template <class Loop>
  void learn(const Loop& loop, DType of_numbers, const Objects& arguments) {
    const Call call(arguments);
    if (call.is_plain() && find(call) == nullptr)
      known_.push_back({call.signature(), of_numbers, std::make_shared<const Loop>(loop)});
  }

  // None where Python must decide.
  nb::object operator()(const nb::args& arguments) const {
    if (!package->open_trace().is_none() || nb::len(package->open_blocks()) > 0) return nb::none();
    Call call(arguments);
    const Known* found = call.is_plain() ? find(call) : nullptr;
    if (found == nullptr || !call.convert_numbers(found->of_numbers)) return nb::none();
    if (const auto* map = std::get_if<Map>(&found->loop)) {
      return call.array_of(
          std::move((*map)->issue(call.session(), nullptr, call.shape(), call.operands())[0]));
    }
    Shape axes;
    for (const std::int64_t extent : call.shape()) {
      if (extent == 0) return nb::none();
      axes.push_back(std::ssize(axes));
    }
    const ReductionLoop& reduction = *std::get<Reduction>(found->loop);
    return call.array_of(std::move(
        reduction.issue(call.session(), nullptr, call.shape(), axes, call.operands(), {})[0]));
  }

 private:
  // A loop stays where it is while other threads add more.
  using Map = std::shared_ptr<const MapLoop>;
  using Reduction = std::shared_ptr<const ReductionLoop>;

  struct Known {
    std::uint32_t signature;
    DType of_numbers;
    std::variant<Map, Reduction> loop;
  };

  const Known* find(const Call& call) const {
    const auto found = std::ranges::find(known_, call.signature(), &Known::signature);
    return found == known_.end() ? nullptr : &*found;
  }

  std::vector<Known> known_;
};

}  // namespace

void bind_shortcuts(nb::module_& module) {
  module.def("prepare_shortcuts", [](nb::object array, nb::object trace, nb::object blocks) {
    package = new Package{array.release(), trace.release(), blocks.release()};
  });
  nb::class_<Shortcut>(module, "Shortcut")
      .def(nb::init<>())
      .def("learn", &Shortcut::learn<MapLoop>)
      .def("learn", &Shortcut::learn<ReductionLoop>)
      .def("run", &Shortcut::operator(), nb::sig("def run(self, *operands: object) -> typing.Any"));
}

}  // namespace outlive::python
