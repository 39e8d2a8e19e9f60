//! Splits a command line into words, as a POSIX shell or Windows' cmd would. Nothing is run.

use crate::format::template::Template;

pub type Words = Vec<Vec<u8>>;

const UNCLOSED: &str = "a quote is never closed";

/// The words of the first command, and the text after it. A here-document takes the place of `@-`.
pub fn split<'a>(text: &'a str, template: &mut Template) -> (Result<Words, String>, &'a str) {
    let mut lexer = Lexer { rest: text, words: Vec::new(), word: None };
    let closed = if is_cmd(text) { lexer.cmd() } else { lexer.posix(template) };
    lexer.end_word();
    match closed {
        Some(()) => (Ok(lexer.words), lexer.rest),
        None => (Err(UNCLOSED.into()), text.split_once('\n').map_or("", |(_, rest)| rest)),
    }
}

pub fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}

/// Whether the first line has what only cmd would: carets, or quotes doubled within quotes.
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
        self.rest.strip_prefix(expected).map(|rest| self.rest = rest).is_some()
    }

    fn take_while(&mut self, limit: usize, goes_on: impl Fn(u8) -> bool) -> &'a str {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.bytes().take(limit).take_while(|&byte| goes_on(byte)).count());
        taken
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }

    /// Moves past the end of the line if only white space is left of it.
    fn eat_line_end(&mut self) -> bool {
        let rest = self.rest.trim_start_matches([' ', '\t']);
        rest.strip_prefix('\n').or(rest.is_empty().then_some(rest)).map(|rest| self.rest = rest).is_some()
    }

    fn push(&mut self, bytes: impl AsRef<[u8]>) {
        self.word.get_or_insert_default().extend_from_slice(bytes.as_ref());
    }

    fn push_char(&mut self, character: char) {
        self.push(character.encode_utf8(&mut [0; 4]));
    }

    fn end_word(&mut self) {
        self.words.extend(self.word.take());
    }

    /// Browsers escape more than cmd needs, and differently in each version, so this reads what they meant.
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
                    (quoted, plainly_quoted) = (!quoted, false);
                    self.push("");
                }
                '^' if self.rest.starts_with('\\') => {}
                '^' => self.next().map(|escaped| self.push_char(escaped))?,
                '\\' if self.eat("\"") || self.eat("^\"") => self.push("\""),
                '\\' if self.eat("\\") || self.eat("^\\") => self.push("\\"),
                '"' if quoted && self.eat("\"") => self.push("\""),
                '"' => {
                    (quoted, plainly_quoted) = (!quoted, !quoted);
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
                // The backtick is PowerShell's.
                '\\' | '`' if self.eat_line_end() => {}
                // What is left of a line break when a command is pasted onto one line.
                '\\' if self.word.is_none() && self.eat(" ") => {}
                '\\' => self.next().map(|escaped| self.push_char(escaped))?,
                '\'' => self.until("'").map(|text| self.push(text))?,
                '‘' => self.until("’").map(|text| self.push(text))?,
                '“' => self.until("”").map(|text| self.push(text))?,
                '"' => self.double_quoted(template)?,
                '$' if self.eat("'") => self.ansi_quoted()?,
                '$' => self.substitution(template)?,
                '<' if self.eat("<") && !self.eat("<") => {
                    self.take_while(usize::MAX, |byte| b"- '\"\\".contains(&byte));
                    document_end = Some(self.take_while(usize::MAX, is_name_byte));
                    self.take_while(1, |byte| b"'\"".contains(&byte));
                }
                // Input from a file, which is never opened.
                '<' if self.word.is_none() && self.rest.starts_with(' ') => {
                    self.take_while(usize::MAX, |byte| byte != b'\n');
                }
                // A shell would end the command here, but the writer only forgot to quote a query.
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
            let from_input = self.words.iter_mut().find(|word| word.ends_with(b"@-"));
            from_input.map(|word| *word = [&word[..word.len() - 2], document.as_bytes()].concat())?;
        }
        Some(())
    }

    fn double_quoted(&mut self, template: &mut Template) -> Option<()> {
        self.push("");
        loop {
            match self.next()? {
                '"' => return Some(()),
                '\\' if self.eat("\n") => {}
                '\\' if self.rest.starts_with(['"', '\\', '$', '`']) => {
                    self.next().map(|next| self.push_char(next))?
                }
                '$' => self.substitution(template)?,
                other => self.push_char(other),
            }
        }
    }

    /// What follows a `$`.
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
            let (name, default) =
                inside.split_once(":-").map_or((inside, None), |(name, text)| (name, Some(text)));
            template.defaults.extend(default.map(|default| (name.into(), default.into())));
            name
        } else if is_parameter {
            // OData's `?$filter=`.
            ""
        } else {
            self.take_while(usize::MAX, is_name_byte)
        };
        self.push(if variable.is_empty() {
            "$".into()
        } else {
            template.expand(&format!("{{{{{variable}}}}}"))
        });
        Some(())
    }

    /// The inside of `$'…'`.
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

    /// Firefox writes a character beyond 16 bits as its two surrogates.
    fn push_code(&mut self, code: u32) {
        let low = ((0xd800..0xdc00).contains(&code) && self.eat("\\u")).then(|| self.number(4, 16)).flatten();
        let code = low.map_or(code, |low| 0x10000 + ((code & 0x3ff) << 10 | low & 0x3ff));
        self.push_char(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
    }
}
