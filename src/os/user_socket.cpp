#include "os/user_socket.hpp"

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "core/format.hpp"
#include "os/tcp.hpp"

namespace outlive::detail {
namespace {

File new_unix_socket() {
  const ForkGuard guard;
  File file(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!file) raise_errno("open a socket");
  return file;
}

// The path of an abstract socket starts with a NUL.
sockaddr_un abstract_address(const std::string& name) {
  sockaddr_un place{};
  place.sun_family = AF_UNIX;
  text("outlive-{}-{}", ::geteuid(), name).copy(&place.sun_path[1], sizeof place.sun_path - 1);
  return place;
}

bool is_own_user(const File& connection) {
  ucred other{};
  socklen_t size = sizeof other;
  return ::getsockopt(connection.get(), SOL_SOCKET, SO_PEERCRED, &other, &size) == 0 &&
         other.uid == ::geteuid();
}

}  // namespace

UserListener::UserListener(const std::string& name) : file_(new_unix_socket()) {
  const sockaddr_un place = abstract_address(name);
  if (::bind(file_.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0 ||
      ::listen(file_.get(), SOMAXCONN) != 0) {
    raise_errno("listen on the local socket " + name);
  }
}

File UserListener::accept(Clock::time_point limit) const {
  if (!becomes_readable(file_, limit)) return {};
  File connection(::accept4(file_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  return connection && is_own_user(connection) ? std::move(connection) : File();
}

File connect_to_own_user(const std::string& name) {
  const sockaddr_un place = abstract_address(name);
  File connection = new_unix_socket();
  if (::connect(connection.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) != 0)
    raise_errno("connect to the local socket " + name);
  if (!is_own_user(connection))
    raise(ErrorKind::unavailable, "the local socket {} belongs to another user", name);
  return connection;
}

}  // namespace outlive::detail
