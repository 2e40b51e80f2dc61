#pragma once

// The short form of a handed-out mark, for an object that gets its tags only in a second call. It
// ends a text that the creating call does carry:
//
//   (bivy.dev/1 <provider> <uid> <part> <attempt> <first expiry> <region>)
//
// Objects in users' accounts have this form, so a change needs a new number.

#include "plugins/aws/session.hpp"

namespace bivy::aws::marked {

/// The only provider that writes this form.
inline constexpr std::string_view kTextMarkProvider = "terraform";

/// Returns the short form of the mark in `tags`.
std::string textMarkOf(const Tags& tags);

/// Returns how the short form begins for one resource, or with no `uid` for all of the provider's.
std::string startOfTextMark(const std::string& provider, const UidFilter& uid);

/// Returns the tags that the end of `text` stands for, or none.
Tags tagsInText(std::string_view text);

/// Returns an object's `tags`, and adds those of its `text` unless it has a tag of bivy's.
Tags withTextMark(Tags tags, std::string_view text);

}  // namespace bivy::aws::marked
