#include "os/tcp.hpp"

#include <arpa/inet.h>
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

File new_socket(int type = SOCK_STREAM) {
  const ForkGuard guard;
  File file(::socket(AF_INET, type | SOCK_CLOEXEC, 0));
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

sockaddr_in resolve(const std::string& host, const std::string& port) {
  addrinfo wanted{};
  wanted.ai_family = AF_INET;
  wanted.ai_socktype = SOCK_STREAM;
  addrinfo* found = nullptr;
  if (const int result = ::getaddrinfo(host.c_str(), port.c_str(), &wanted, &found)) {
    raise(ErrorKind::unavailable, "cannot find an IPv4 address of {}: {}", host,
          ::gai_strerror(result));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, ::freeaddrinfo);
  return *reinterpret_cast<const sockaddr_in*>(found->ai_addr);
}

}  // namespace

bool becomes_readable(const File& file, Clock::time_point limit) {
  pollfd watched{file.get(), POLLIN, 0};
  while (watched.revents == 0 && Clock::now() < limit) poll_until({&watched, 1}, limit);
  return watched.revents != 0;
}

std::string host_name() {
  std::array<char, 65> name{};
  if (::gethostname(name.data(), name.size() - 1) != 0) raise_errno("find this host's name");
  return name.data();
}

bool is_loopback(const std::string& host) {
  in_addr number{};
  return host == "localhost" || (::inet_pton(AF_INET, host.c_str(), &number) == 1 &&
                                 ntohl(number.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET);
}

std::string host_as_seen_from(const std::string& other) {
  // To connect a datagram socket only looks up the route, so any port will do.
  const File probe = new_socket(SOCK_DGRAM);
  sockaddr_in place = resolve(other, "1");
  socklen_t size = sizeof place;
  auto* generic = reinterpret_cast<sockaddr*>(&place);
  if (::connect(probe.get(), generic, size) != 0 || ::getsockname(probe.get(), generic, &size) != 0)
    raise_errno("find a route to " + other);
  std::array<char, INET_ADDRSTRLEN> own{};
  ::inet_ntop(AF_INET, &place.sin_addr, own.data(), own.size());
  return is_loopback(own.data()) ? other : own.data();
}

Listener::Listener(const std::string& host, int port) : file_(new_socket()) {
  sockaddr_in place = resolve(is_loopback(host) ? host : "0.0.0.0", std::to_string(port));
  // A given port may have had other connections just before, and may get another listener after.
  const int reuse = port != 0 ? 1 : 0;
  ::setsockopt(file_.get(), SOL_SOCKET, SO_REUSEADDR, &reuse, sizeof reuse);
  socklen_t size = sizeof place;
  auto* generic = reinterpret_cast<sockaddr*>(&place);
  if (::bind(file_.get(), generic, size) != 0 || ::listen(file_.get(), SOMAXCONN) != 0 ||
      ::getsockname(file_.get(), generic, &size) != 0) {
    raise_errno("listen for other ranks");
  }
  address_ = text("{} {}", host, ntohs(place.sin_port));
}

File Listener::accept(Clock::time_point limit) const {
  if (!becomes_readable(file_, limit)) return {};
  File connection(::accept4(file_.get(), nullptr, nullptr, SOCK_CLOEXEC));
  if (!connection && errno != ECONNABORTED && errno != EINTR) raise_errno("accept another rank");
  return connection;
}

bool Listener::admit(const Secret& secret, std::span<File> ranks, int first,
                     Clock::time_point limit) const {
  File connection = accept(limit);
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

File connect_to(const std::string& address) {
  const std::size_t space = address.rfind(' ');
  const sockaddr_in place = resolve(address.substr(0, space), address.substr(space + 1));
  File connection = new_socket();
  tune(connection);
  while (::connect(connection.get(), reinterpret_cast<const sockaddr*>(&place), sizeof place) !=
             0 &&
         errno != EISCONN) {
    if (errno != EINTR) raise_errno("connect to " + address);
  }
  return connection;
}

File connect_to(const std::string& address, const Secret& secret, int rank) {
  File connection = connect_to(address);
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

void finish_sending(const File& connection) { ::shutdown(connection.get(), SHUT_WR); }

void hang_up(const File& connection) { ::shutdown(connection.get(), SHUT_RDWR); }

}  // namespace outlive::detail
