//! Remembers which tokens of an error are different each time that the same request is sent.
//!
//! What is learned applies only to errors that agree in all their other words. So it cannot change the ID of another
//! error, and the order in which errors are learned does not matter.

use std::collections::HashMap;
use std::sync::{PoisonError, RwLock};

use super::Wording;

const MAX_TEMPLATES_OF_ONE_LENGTH: usize = 256;

/// The words of each token, or `None` where the token varies.
type Template = Vec<Option<Vec<String>>>;

#[derive(Default)]
pub struct VaryingTokens {
    /// By their number of tokens.
    templates: RwLock<HashMap<usize, Vec<Template>>>,
}

impl VaryingTokens {
    /// A token must be different in all three. Two errors in turn, such as a conflict after the first attempt, are
    /// two faults.
    pub fn learn(&self, [first, second, third]: [&Wording; 3]) {
        let length = first.tokens.len();
        if second.tokens.len() != length || third.tokens.len() != length {
            return;
        }
        let mut template = Template::new();
        for ((one, two), three) in first.tokens.iter().zip(&second.tokens).zip(&third.tokens) {
            if one.bytes != two.bytes && two.bytes != three.bytes && one.bytes != three.bytes {
                template.push(None);
            } else if one.words == two.words && two.words == three.words {
                template.push(Some(one.words.clone()));
            } else {
                return;
            }
        }
        let mut templates = self.templates.write().unwrap_or_else(PoisonError::into_inner);
        let known = templates.entry(length).or_default();
        if template.contains(&None) && !known.contains(&template) && known.len() < MAX_TEMPLATES_OF_ONE_LENGTH
        {
            known.push(template);
        }
    }

    /// Returns the positions of the tokens that are known to vary.
    pub fn of(&self, wording: &Wording) -> Vec<usize> {
        let templates = self.templates.read().unwrap_or_else(PoisonError::into_inner);
        let fits = |template: &&Template| {
            let mut pairs = template.iter().zip(&wording.tokens);
            pairs.all(|(words, token)| words.as_ref().is_none_or(|words| *words == token.words))
        };
        let Some(template) = templates.get(&wording.tokens.len()).and_then(|known| known.iter().find(fits))
        else {
            return Vec::new();
        };
        (0..template.len()).filter(|&at| template[at].is_none()).collect()
    }
}
