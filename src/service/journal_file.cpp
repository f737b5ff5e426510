// A journal in SQLite: one table, and a transaction for each flush.

#include "service/journal_file.hpp"

#include <fcntl.h>
#include <sqlite3.h>

#include <cstring>
#include <filesystem>

#include "core/format.hpp"
#include "device/journal/records.hpp"
#include "os/file.hpp"
#include "os/process.hpp"

namespace outlive {
namespace {

using detail::raise;
using detail::text;

constexpr int application_id = 0x4f4c4a4e;  // "OLJN"

struct Sqlite {
  // The second is the wheel's own copy, for machines that have none.
  detail::SharedLibrary library{
      "SQLite",
      {"libsqlite3.so.0",
       std::filesystem::path(detail::worker_executable()).replace_filename("outlive-sqlite.so")}};
  OUTLIVE_IMPORT(sqlite3_bind_blob64);
  OUTLIVE_IMPORT(sqlite3_bind_text);
  OUTLIVE_IMPORT(sqlite3_busy_timeout);
  OUTLIVE_IMPORT(sqlite3_close_v2);
  OUTLIVE_IMPORT(sqlite3_column_blob);
  OUTLIVE_IMPORT(sqlite3_column_bytes);
  OUTLIVE_IMPORT(sqlite3_column_int64);
  OUTLIVE_IMPORT(sqlite3_errmsg);
  OUTLIVE_IMPORT(sqlite3_exec);
  OUTLIVE_IMPORT(sqlite3_finalize);
  OUTLIVE_IMPORT(sqlite3_open_v2);
  OUTLIVE_IMPORT(sqlite3_prepare_v2);
  OUTLIVE_IMPORT(sqlite3_reset);
  OUTLIVE_IMPORT(sqlite3_step);
};

const Sqlite& sqlite() {
  static const auto& loaded = *new Sqlite;  // Threads may outlive static objects.
  return loaded;
}

using Statement = std::shared_ptr<sqlite3_stmt>;

class Database {
 public:
  // For writing even to read, since a transaction that was cut short has to be rolled back. SQLite
  // falls back to reading by itself.
  Database(const std::string& path, ErrorKind trouble) : path_(path), trouble_(trouble) {
    sqlite3* opened = nullptr;
    // As an absolute path, no name has a special meaning.
    const int result = sqlite().sqlite3_open_v2(std::filesystem::absolute(path).c_str(), &opened,
                                                SQLITE_OPEN_READWRITE, nullptr);
    handle_.reset(opened, sqlite().sqlite3_close_v2);
    check(result);
    sqlite().sqlite3_busy_timeout(opened, 60'000);
  }

  int check(int result) const {
    if (result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE) return result;
    raise(trouble_, "the journal {}: {}", path_, sqlite().sqlite3_errmsg(handle_.get()));
  }

  void execute(const std::string& sql) const {
    check(sqlite().sqlite3_exec(handle_.get(), sql.c_str(), nullptr, nullptr, nullptr));
  }

  Statement prepare(const char* sql) const {
    sqlite3_stmt* statement = nullptr;
    check(sqlite().sqlite3_prepare_v2(handle_.get(), sql, -1, &statement, nullptr));
    return {statement, sqlite().sqlite3_finalize};
  }

  bool has_row(const Statement& statement) const {
    return check(sqlite().sqlite3_step(statement.get())) == SQLITE_ROW;
  }

  std::int64_t number(const char* sql) const {
    const Statement statement = prepare(sql);
    return has_row(statement) ? sqlite().sqlite3_column_int64(statement.get(), 0) : 0;
  }

 private:
  std::string path_;
  ErrorKind trouble_;
  std::shared_ptr<sqlite3> handle_;
};

class FileSink final : public JournalSink {
 public:
  explicit FileSink(const std::string& path) : database_(path, ErrorKind::unavailable) {
    database_.execute(text(
        "BEGIN; PRAGMA application_id = {}; PRAGMA user_version = {};"
        "CREATE TABLE records (position INTEGER PRIMARY KEY, kind TEXT NOT NULL, body BLOB NOT "
        "NULL);"
        "COMMIT",
        application_id, detail::journal::version));
    insert_ = database_.prepare("INSERT INTO records (kind, body) VALUES (?, ?)");
  }

  void write(const JournalRecord& record) override {
    if (!std::exchange(open_, true)) database_.execute("BEGIN");
    database_.check(
        sqlite().sqlite3_bind_text(insert_.get(), 1, record.kind.c_str(), -1, SQLITE_STATIC));
    database_.check(sqlite().sqlite3_bind_blob64(insert_.get(), 2, record.body.data(),
                                                 record.body.size(), SQLITE_STATIC));
    database_.has_row(insert_);
    database_.check(sqlite().sqlite3_reset(insert_.get()));
  }

  void flush() override {
    if (std::exchange(open_, false)) database_.execute("COMMIT");
  }

 private:
  Database database_;
  Statement insert_;
  bool open_ = false;
};

template <class Container>
Container column(const Statement& row, int index) {
  const auto* first = static_cast<const typename Container::value_type*>(
      sqlite().sqlite3_column_blob(row.get(), index));
  return Container(first, first + sqlite().sqlite3_column_bytes(row.get(), index));
}

}  // namespace

const detail::SharedLibrary& detail::sqlite_library() { return sqlite().library; }

std::shared_ptr<JournalSink> create_journal(const std::string& path) {
  sqlite();
  // It holds all that is uploaded, so only its owner may read it.
  if (!detail::File(::open(path.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0600)))
    detail::raise_errno(text("create the journal {}", path));
  return std::make_shared<FileSink>(path);
}

JournalSource open_journal(const std::string& path) {
  if (std::error_code absent; !std::filesystem::is_regular_file(path, absent))
    raise(ErrorKind::unavailable, "there is no journal at {}", path);
  const Database database(path, ErrorKind::invalid_data);
  if (database.number("PRAGMA application_id") != application_id)
    raise(ErrorKind::invalid_data, "{} is not a journal of Outlive", path);
  detail::journal::require_readable("the journal " + path, database.number("PRAGMA user_version"));
  Statement rows = database.prepare("SELECT kind, body FROM records ORDER BY position");
  return [database, rows]() mutable -> std::optional<JournalRecord> {
    if (rows && !database.has_row(rows)) rows.reset();
    if (!rows) return std::nullopt;
    return JournalRecord{column<std::string>(rows, 0), column<std::vector<std::byte>>(rows, 1)};
  };
}

}  // namespace outlive
