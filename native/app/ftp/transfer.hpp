// An FTP data connection, which carries one file.
#pragma once

#include "app/announcements.hpp"

namespace mobius::app::ftp {

// As the buffer ftpdata.command numbers them.
enum class Command : uint8_t { kUnknown, kStore, kRetrieve };

struct Request {
  Command command;
  std::string file_name;
};

Announcement announcement_of(const Request& request);

}  // namespace mobius::app::ftp
