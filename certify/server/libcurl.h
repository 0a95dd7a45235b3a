// libcurl, loaded on first use. Linking it would slow every start of nucert by some thirty
// libraries, and would put a copy of OpenSSL in the wheel that the system's updates never reach.
#pragma once

#include <curl/curl.h>
#include <dlfcn.h>

#include <stdexcept>
#include <string>

#include "certify/formats/input_error.h"

namespace nucert::harness {

class Libcurl {
  void* library_ = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL);

  Libcurl() {
    if (global_init(CURL_GLOBAL_DEFAULT) != CURLE_OK)
      throw std::runtime_error("libcurl could not start");
  }

  void* find(const char* name) const {
    void* const function = library_ == nullptr ? nullptr : dlsym(library_, name);
    if (function == nullptr)
      throw InputError("--url needs libcurl 7.66 or later: install libcurl4 (its name on Debian)");
    return function;
  }

 public:
  static const Libcurl& get() {
    static const Libcurl loaded;
    return loaded;
  }

// Each member has the name and the type of the function curl_NAME.
// NOLINTBEGIN(bugprone-macro-parentheses): the argument is the name that is declared.
#define NUCERT_CURL(name) \
  decltype(&::curl_##name) name = reinterpret_cast<decltype(&::curl_##name)>(find("curl_" #name))
  // NOLINTEND(bugprone-macro-parentheses)
  NUCERT_CURL(global_init);
  NUCERT_CURL(easy_init);
  NUCERT_CURL(easy_setopt);
  NUCERT_CURL(easy_getinfo);
  NUCERT_CURL(easy_strerror);
  NUCERT_CURL(easy_cleanup);
  NUCERT_CURL(multi_init);
  NUCERT_CURL(multi_add_handle);
  NUCERT_CURL(multi_perform);
  NUCERT_CURL(multi_poll);
  NUCERT_CURL(multi_info_read);
  NUCERT_CURL(multi_remove_handle);
  NUCERT_CURL(slist_append);
  NUCERT_CURL(slist_free_all);
  NUCERT_CURL(url);
  NUCERT_CURL(url_set);
  NUCERT_CURL(url_cleanup);
#undef NUCERT_CURL
};

}  // namespace nucert::harness
