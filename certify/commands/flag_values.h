// The values of flags, read strictly. Each throws InputError, which names the flag.
#pragma once

#include <cstdint>
#include <string>

#include "certify/run/report.h"

namespace nucert::harness {

double number_flag(const std::string& flag, const std::string& text);
double number_flag(const std::string& flag, const std::string& text, double least, double most);
std::int64_t integer_flag(const std::string& flag, const std::string& text,
                          std::int64_t least = INT64_MIN, std::int64_t most = INT64_MAX);
std::uint64_t seed_flag(const std::string& flag, const std::string& text);
Values numbers_flag(const std::string& flag, const std::string& text);
Shard shard_flag(const std::string& flag, const std::string& text);

}  // namespace nucert::harness
