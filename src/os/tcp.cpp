#include "os/tcp.hpp"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <memory>

#include "core/format.hpp"
#include "os/waiting.hpp"

namespace outlive::detail {
namespace {

constexpr auto greeting_limit = std::chrono::seconds(5);

struct Greeting {
  Secret secret;
  std::int32_t rank;
};

File new_socket() {
  const ForkGuard guard;
  File file(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  if (!file) raise_errno("open a socket");
  return file;
}

// Small messages go at once, and a host that falls silent is noticed within half a minute.
void tune(const File& connection) {
  const auto set = [&](int level, int option, int value) {
    ::setsockopt(connection.get(), level, option, &value, sizeof value);
  };
  set(IPPROTO_TCP, TCP_NODELAY, 1);
  set(SOL_SOCKET, SO_KEEPALIVE, 1);
  set(IPPROTO_TCP, TCP_KEEPIDLE, 10);
  set(IPPROTO_TCP, TCP_KEEPINTVL, 5);
  set(IPPROTO_TCP, TCP_KEEPCNT, 4);
  set(IPPROTO_TCP, TCP_SYNCNT, 4);
}

bool becomes_readable(const File& file, Clock::time_point limit) {
  pollfd watched{file.get(), POLLIN, 0};
  while (watched.revents == 0 && Clock::now() < limit) poll_until({&watched, 1}, limit);
  return watched.revents != 0;
}

}  // namespace

std::string host_name() {
  std::array<char, 65> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) raise_errno("find this host's name");
  return name.data();
}

Listener::Listener(bool one_host) : file_(new_socket()) {
  sockaddr_in place{};
  place.sin_family = AF_INET;
  place.sin_addr.s_addr = htonl(one_host ? INADDR_LOOPBACK : INADDR_ANY);
  socklen_t size = sizeof place;
  auto* generic = reinterpret_cast<sockaddr*>(&place);
  if (::bind(file_.get(), generic, size) != 0 || ::listen(file_.get(), SOMAXCONN) != 0 ||
      ::getsockname(file_.get(), generic, &size) != 0) {
    raise_errno("listen for other ranks");
  }
  address_ = text("{} {}", one_host ? "127.0.0.1" : host_name(), ntohs(place.sin_port));
}

bool Listener::admit(const Secret& secret, std::span<File> ranks, int first,
                     Clock::time_point limit) const {
  if (!becomes_readable(file_, limit)) return false;
  File connection(::accept4(file_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection && errno != ECONNABORTED && errno != EINTR) raise_errno("accept another rank");
  Greeting other{};
  if (!connection ||
      !receive_all(connection, std::as_writable_bytes(std::span(&other, 1)),
                   after(greeting_limit)) ||
      other.secret != secret || other.rank < first || other.rank >= std::ssize(ranks) ||
      ranks[other.rank]) {
    return false;
  }
  tune(connection);
  ranks[other.rank] = std::move(connection);
  return true;
}

File connect_to(const std::string& address, const Secret& secret, int rank) {
  const std::size_t space = address.rfind(' ');
  addrinfo wanted{};
  wanted.ai_family = AF_INET;
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int result = ::getaddrinfo(address.substr(0, space).c_str(),
                                       address.substr(space + 1).c_str(), &wanted, &found))
    raise(ErrorKind::unavailable, "cannot find {}: {}", address, ::gai_strerror(result));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  File connection = new_socket();
  tune(connection);
  while (::connect(connection.get(), found->ai_addr, found->ai_addrlen) != 0 && errno != EISCONN) {
    if (errno != EINTR) raise_errno("connect to " + address);
  }
  const Greeting own{secret, rank};
  send_all(connection, std::as_bytes(std::span(&own, 1)));
  return connection;
}

std::pair<File, File> connected_pair() {
  const ForkGuard guard;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0)
    raise_errno("open a socket");
  return {File(ends[0]), File(ends[1])};
}

bool send_all(const File& connection, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t sent = ::send(connection.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
    if (sent < 0 && errno != EINTR) return false;
    bytes = bytes.subspan(std::max<ssize_t>(sent, 0));
  }
  return true;
}

bool receive_all(const File& connection, std::span<std::byte> bytes, Clock::time_point limit) {
  while (!bytes.empty()) {
    if (limit != never && !becomes_readable(connection, limit)) return false;
    const ssize_t got = ::recv(connection.get(), bytes.data(), bytes.size(), 0);
    if (got == 0 || (got < 0 && errno != EINTR)) return false;
    bytes = bytes.subspan(std::max<ssize_t>(got, 0));
  }
  return true;
}

void hang_up(const File& connection) { ::shutdown(connection.get(), SHUT_RDWR); }

}  // namespace outlive::detail
