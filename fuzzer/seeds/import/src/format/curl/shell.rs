//! Splits a command line into words, as a POSIX shell or Windows cmd would. Nothing is executed.

use crate::format::template::Template;

pub type Words = Vec<Vec<u8>>;

/// Returns the words of the first command, or `None` if a quote is never closed, and the text after it. A
/// here-document replaces `@-`.
pub fn split<'a>(text: &'a str, template: &mut Template) -> (Option<Words>, &'a str) {
    let mut lexer = Lexer { rest: text, words: Vec::new(), word: None };
    let closed = if is_cmd(text) { lexer.cmd() } else { lexer.posix(template) };
    lexer.end_word();
    match closed {
        Some(()) => (Some(lexer.words), lexer.rest),
        None => (None, text.split_once('\n').map_or("", |(_, rest)| rest)),
    }
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Returns whether the first line uses syntax specific to cmd: carets, or doubled quotes inside quotes.
fn is_cmd(text: &str) -> bool {
    let line = text[..text.floor_char_boundary(1 << 14)].lines().next().unwrap_or_default().trim_end();
    let has_single_quotes = line.contains(" '") || line.contains(" $'");
    let signs = ["^\"", "\"^", "\"%\"", "{\"\"", "[\"\"", "=\"\"\""];
    line.trim_start().starts_with("^\"")
        || line.ends_with(" ^")
        || (!has_single_quotes && !line.ends_with('\\') && signs.iter().any(|sign| line.contains(sign)))
}

struct Lexer<'a> {
    rest: &'a str,
    words: Words,
    word: Option<Vec<u8>>,
}

impl<'a> Lexer<'a> {
    fn next(&mut self) -> Option<char> {
        let next = self.rest.chars().next()?;
        self.rest = &self.rest[next.len_utf8()..];
        Some(next)
    }

    fn eat(&mut self, expected: &str) -> bool {
        let Some(rest) = self.rest.strip_prefix(expected) else { return false };
        self.rest = rest;
        true
    }

    fn take_while(&mut self, limit: usize, keep_going: impl Fn(u8) -> bool) -> &'a str {
        let length = self.rest.bytes().take(limit).take_while(|&byte| keep_going(byte)).count();
        let (taken, rest) = self.rest.split_at(length);
        self.rest = rest;
        taken
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (taken, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(taken)
    }

    /// Skips to the next line if only white space remains on this one. Returns whether it skipped.
    fn eat_line_end(&mut self) -> bool {
        let rest = self.rest.trim_start_matches([' ', '\t']);
        if !rest.is_empty() && !rest.starts_with('\n') {
            return false;
        }
        self.rest = rest.get(1..).unwrap_or(rest);
        true
    }

    fn push(&mut self, bytes: impl AsRef<[u8]>) {
        self.word.get_or_insert_default().extend_from_slice(bytes.as_ref());
    }

    fn push_char(&mut self, character: char) {
        self.push(character.encode_utf8(&mut [0; 4]));
    }

    /// Adds the next character to the word, whatever its usual meaning.
    fn push_escaped(&mut self) -> Option<()> {
        let escaped = self.next()?;
        self.push_char(escaped);
        Some(())
    }

    /// Adds the text up to the closing quote to the word.
    fn push_until(&mut self, quote: &str) -> Option<()> {
        let text = self.until(quote)?;
        self.push(text);
        Some(())
    }

    fn end_word(&mut self) {
        self.words.extend(self.word.take());
    }

    /// Reads cmd syntax. Browsers escape more than cmd requires, and differently in each version, so this follows
    /// their intent and not cmd's exact rules. Returns `None` if a quote is never closed.
    fn cmd(&mut self) -> Option<()> {
        let (mut quoted, mut plainly_quoted) = (false, false);
        while let Some(character) = self.next() {
            let after_percent = self.word.as_ref().is_some_and(|word| word.ends_with(b"%"));
            match character {
                '^' if self.eat("\n\n") && quoted => self.push("\n"),
                '^' if self.eat_line_end() => {}
                '^' if plainly_quoted && !after_percent && self.rest.starts_with(char::is_alphanumeric) => {
                    self.push("^")
                }
                '^' if self.eat("\"") => {
                    quoted = !quoted;
                    plainly_quoted = false;
                    self.push("");
                }
                '^' if self.rest.starts_with('\\') => {}
                '^' => self.push_escaped()?,
                '\\' if self.eat("\"") || self.eat("^\"") => self.push("\""),
                '\\' if self.eat("\\") || self.eat("^\\") => self.push("\\"),
                '"' if quoted && self.eat("\"") => self.push("\""),
                '"' => {
                    quoted = !quoted;
                    plainly_quoted = quoted;
                    self.push("");
                }
                '\n' | '&' | '|' | '>' if !quoted => return Some(()),
                _ if character.is_whitespace() && !quoted => self.end_word(),
                _ => self.push_char(character),
            }
        }
        (!quoted).then_some(())
    }

    fn posix(&mut self, template: &mut Template) -> Option<()> {
        let mut document_end = None;
        while let Some(character) = self.next() {
            let in_url = self.word.is_some() && self.rest.starts_with(char::is_alphanumeric);
            match character {
                // PowerShell continues a line with a backtick.
                '\\' | '`' if self.eat_line_end() => {}
                // This is a line continuation in a command that was pasted as one line.
                '\\' if self.word.is_none() && self.eat(" ") => {}
                '\\' => self.push_escaped()?,
                '\'' => self.push_until("'")?,
                '‘' => self.push_until("’")?,
                '“' => self.push_until("”")?,
                '"' => self.double_quoted(template)?,
                '$' if self.eat("'") => self.ansi_quoted()?,
                '$' => self.substitution(template)?,
                '<' if self.eat("<") && !self.eat("<") => {
                    self.take_while(usize::MAX, |byte| b"- '\"\\".contains(&byte));
                    document_end = Some(self.take_while(usize::MAX, is_name_byte));
                    self.take_while(1, |byte| b"'\"".contains(&byte));
                }
                // Skip an input redirection. The file is never opened.
                '<' if self.word.is_none() && self.rest.starts_with(' ') => {
                    self.take_while(usize::MAX, |byte| byte != b'\n');
                }
                // A shell would end the command here, but the author most likely forgot to quote a query.
                '&' if in_url => self.push("&"),
                '>' if !self.word.as_ref().is_some_and(|word| word.contains(&b'<')) => {
                    self.word.take_if(|word| word == b"2");
                    break;
                }
                '#' if self.word.is_none() => {
                    self.take_while(usize::MAX, |byte| byte != b'\n');
                }
                ')' if self.word.as_ref().is_some_and(|word| word.contains(&b'(')) => self.push(")"),
                '\n' | ';' | '&' | '|' | ')' | '`' => break,
                _ if character.is_whitespace() => self.end_word(),
                _ => self.push_char(character),
            }
        }
        if let Some(end) = document_end {
            self.end_word();
            let document = self.until(&format!("\n{end}"))?;
            let word = self.words.iter_mut().find(|word| word.ends_with(b"@-"))?;
            *word = [&word[..word.len() - 2], document.as_bytes()].concat();
        }
        Some(())
    }

    fn double_quoted(&mut self, template: &mut Template) -> Option<()> {
        self.push("");
        loop {
            match self.next()? {
                '"' => return Some(()),
                '\\' if self.eat("\n") => {}
                '\\' if self.rest.starts_with(['"', '\\', '$', '`']) => self.push_escaped()?,
                '$' => self.substitution(template)?,
                other => self.push_char(other),
            }
        }
    }

    /// Reads the variable or command substitution after a `$`.
    fn substitution(&mut self, template: &mut Template) -> Option<()> {
        let is_parameter =
            self.word.as_ref().is_some_and(|word| word.ends_with(b"?") || word.ends_with(b"&"));
        let variable = if self.eat("(") {
            let command = self.until(")")?;
            if command.contains("uuid") {
                "$guid"
            } else if command.starts_with("date +%s") {
                "$timestamp"
            } else {
                "$command"
            }
        } else if self.eat("{") {
            let inside = self.until("}")?;
            match inside.split_once(":-") {
                Some((name, default)) => {
                    template.defaults.insert(name.into(), default.into());
                    name
                }
                None => inside,
            }
        } else if is_parameter {
            // The `$` in OData's `?$filter=` is literal.
            ""
        } else {
            self.take_while(usize::MAX, is_name_byte)
        };
        match variable {
            "" => self.push("$"),
            _ => self.push(template.expand(&format!("{{{{{variable}}}}}"))),
        }
        Some(())
    }

    /// Reads the contents of `$'…'`.
    fn ansi_quoted(&mut self) -> Option<()> {
        self.push("");
        loop {
            match self.next()? {
                '\'' => return Some(()),
                '\\' if self.rest.starts_with(|digit: char| digit.is_digit(8)) => {
                    let code = self.number(3, 8)?;
                    self.push([code as u8]);
                }
                '\\' => match self.next()? {
                    'x' => self.number(2, 16).map(|code| self.push([code as u8]))?,
                    'u' => self.number(4, 16).map(|code| self.push_code(code))?,
                    'U' => self.number(8, 16).map(|code| self.push_code(code))?,
                    same @ ('\\' | '\'' | '"' | '?') => self.push_char(same),
                    other => match "abefnrtv".find(other) {
                        Some(at) => self.push([b"\x07\x08\x1b\x0c\n\r\t\x0b"[at]]),
                        None => self.push(format!("\\{other}")),
                    },
                },
                other => self.push_char(other),
            }
        }
    }

    fn number(&mut self, digits: usize, radix: u32) -> Option<u32> {
        u32::from_str_radix(self.take_while(digits, |byte| char::from(byte).is_digit(radix)), radix).ok()
    }

    /// Adds a code point. Firefox writes characters above U+FFFF as two surrogates, which are combined here.
    fn push_code(&mut self, mut code: u32) {
        if (0xd800..0xdc00).contains(&code)
            && self.eat("\\u")
            && let Some(low) = self.number(4, 16)
        {
            code = 0x10000 + ((code & 0x3ff) << 10 | low & 0x3ff);
        }
        self.push_char(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
    }
}
