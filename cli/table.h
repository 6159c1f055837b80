#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace tilewise::cli {

using Row = std::vector<std::string>;

/// Prints rows in columns. `alignment` has a '<' (left) or a '>' (right) for each column.
void print_table(std::string_view alignment, const std::vector<Row>& rows);

/// `text` with a '?' for each control character but the newline, so that a name from a file cannot
/// command the terminal.
std::string printable(std::string text);

}  // namespace tilewise::cli
