#include <bivy/yaml_writer.hpp>

#include <yaml.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <stdexcept>

namespace bivy {
namespace {

/// By the rules of YAML 1.1, which kubectl follows and which types more words than 1.2 does.
bool mayNotReadAsText(std::string_view text) {
  constexpr std::array<std::string_view, 12> kWords{"~",  "null", "true", "false", "yes", "no",
                                                    "on", "off",  "y",    "n",     "<<",  "="};
  const auto sameLetter = [](unsigned char a, unsigned char b) { return std::tolower(a) == b; };
  const auto isText = [&](auto word) { return std::ranges::equal(text, word, sameLetter); };
  return text.empty() || text.find_first_of("0123456789+-.") == 0 ||
         std::ranges::any_of(kWords, isText);
}

class Writer {
 public:
  Writer() {
    yaml_emitter_initialize(&emitter_);
    yaml_emitter_set_unicode(&emitter_, 1);
    yaml_emitter_set_width(&emitter_, -1);
    yaml_emitter_set_output(&emitter_, append, &text_);
  }
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;
  ~Writer() { yaml_emitter_delete(&emitter_); }

  std::string stream(const JsonArray& documents) {
    emit(yaml_stream_start_event_initialize, YAML_UTF8_ENCODING);
    for (const auto& document : documents) {
      emit(yaml_document_start_event_initialize, nullptr, nullptr, nullptr, 1);
      node(document);
      emit(yaml_document_end_event_initialize, 1);
    }
    emit(yaml_stream_end_event_initialize);
    return std::move(text_);
  }

 private:
  static int append(void* text, unsigned char* bytes, std::size_t size) {
    static_cast<std::string*>(text)->append(bytes, bytes + size);
    return 1;
  }

  template <class Initialize, class... Args>
  void emit(Initialize initialize, Args... args) {
    yaml_event_t event;
    if (initialize(&event, args...) == 0 || yaml_emitter_emit(&emitter_, &event) == 0) {
      throw std::invalid_argument("a value cannot be written as YAML");
    }
  }

  void scalar(std::string_view text, yaml_scalar_style_t style = YAML_PLAIN_SCALAR_STYLE) {
    emit(yaml_scalar_event_initialize, nullptr, nullptr,
         reinterpret_cast<const yaml_char_t*>(text.data()), static_cast<int>(text.size()), 1, 1,
         style);
  }

  /// The emitter adds quotes by itself where the syntax needs them.
  void textScalar(std::string_view text) {
    scalar(text, text.find('\n') != std::string_view::npos ? YAML_LITERAL_SCALAR_STYLE
                 : mayNotReadAsText(text)                  ? YAML_DOUBLE_QUOTED_SCALAR_STYLE
                                                           : YAML_PLAIN_SCALAR_STYLE);
  }

  void node(const Json& value) {
    if (const auto* members = value.if_object()) {
      emit(yaml_mapping_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_MAPPING_STYLE);
      for (const auto& [key, member] : *members) {
        textScalar(key);
        node(member);
      }
      emit(yaml_mapping_end_event_initialize);
    } else if (const auto* items = value.if_array()) {
      emit(yaml_sequence_start_event_initialize, nullptr, nullptr, 1, YAML_BLOCK_SEQUENCE_STYLE);
      for (const auto& item : *items) node(item);
      emit(yaml_sequence_end_event_initialize);
    } else if (value.is_string()) {
      textScalar(value.get_string());
    } else {
      scalar(value.is_double() ? fmt::to_string(value.get_double()) : serialize(value));
    }
  }

  yaml_emitter_t emitter_{};
  std::string text_;
};

}  // namespace

std::string writeYaml(const JsonArray& documents) { return Writer().stream(documents); }

}  // namespace bivy
