//! Finds the routes that a file declares: `.route("/a", get(f).post(g))`, and `#[get("/a")]`.

use super::tokens::Token::{self, Group, Mark, Text, Word};

const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];

#[derive(Debug, PartialEq)]
pub struct Route<'a> {
    /// The function that builds the router, which may be mounted anywhere. It is empty for an attribute.
    pub function: &'a str,
    pub operation: String,
    pub handler: &'a str,
}

pub fn find<'a>(tokens: &[Token<'a>]) -> Vec<Route<'a>> {
    let mut routes = Vec::new();
    scan(tokens, "", "", &mut routes);
    routes
}

fn scan<'a>(tokens: &[Token<'a>], outer_function: &'a str, prefix: &str, routes: &mut Vec<Route<'a>>) {
    let mut function = outer_function;
    for (at, token) in tokens.iter().enumerate() {
        let Group(bracket, inner) = token else {
            if let [Word("fn"), Word(name), ..] = tokens[at..] {
                function = name;
            }
            continue;
        };
        let callee = if let [.., Word(name)] = tokens[..at] { name } else { "" };
        match (path_of(inner), &inner[..]) {
            (Some(path), [_, Mark(','), handlers @ ..]) if callee == "route" => {
                for (method, arguments) in methods_of(handlers) {
                    let handler = if let [Word(name)] = arguments { name } else { "" };
                    routes.push(Route { function, operation: format!("{method} {prefix}{path}"), handler });
                }
            }
            (Some(path), _) if callee == "nest" => scan(inner, function, &format!("{prefix}{path}"), routes),
            (_, [Word(_), Group('(', arguments)]) if tokens[..at].ends_with(&[Mark('#')]) => {
                if let (Some((method, _)), Some(path)) = (methods_of(inner).next(), path_of(arguments)) {
                    let named = |pair: &[Token<'a>]| {
                        if let [Word("fn"), Word(name)] = *pair { Some(name) } else { None }
                    };
                    let handler = tokens[at..].windows(2).find_map(named).unwrap_or_default();
                    routes.push(Route { function: "", operation: format!("{method} {path}"), handler });
                }
            }
            _ => scan(inner, function, prefix, routes),
        }
        if *bracket == '{' {
            function = outer_function;
        }
    }
}

/// Returns `T` if the handler is a function of this file that takes an `extractor<T>`.
pub fn extracted<'a>(tokens: &[Token<'a>], handler: &str, extractor: &str) -> Option<&'a str> {
    let parameters = tokens.windows(3).find_map(|three| match three {
        [Word("fn"), Word(name), Group('(', parameters)] if *name == handler => Some(parameters),
        _ => None,
    })?;
    parameters.windows(3).find_map(|three| match *three {
        [Word(outer), Mark('<'), Word(inner)] if outer == extractor => Some(inner),
        _ => None,
    })
}

fn path_of<'a>(arguments: &'a [Token]) -> Option<&'a str> {
    let Some(Text(path)) = arguments.first() else { return None };
    str::from_utf8(path).ok().filter(|path| path.starts_with('/') && !path.contains(char::is_whitespace))
}

/// Returns each method with the arguments of its call.
fn methods_of<'a, 'b>(tokens: &'b [Token<'a>]) -> impl Iterator<Item = (String, &'b [Token<'a>])> {
    tokens.windows(2).filter_map(|pair| match pair {
        [Word(name), Group('(', arguments)] if METHODS.contains(name) => {
            Some((name.to_uppercase(), &arguments[..]))
        }
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::super::tokens::read;
    use super::*;

    #[test]
    fn routes_are_found_in_routers_and_attributes_but_not_in_requests() {
        let source = r#"
            fn app() -> Router {
                client.get("/elsewhere");
                Router::new()
                    .route("/a/{id}", get(read).delete(remove))
                    .nest("/old", Router::new().route("/b", web::post().to(add)))
            }
            #[put("/c")]
            async fn replace(filter: web::Query<Filter>) {}
        "#;
        let found: Vec<_> =
            find(&read(source)).iter().map(|it| format!("{}:{}", it.function, it.operation)).collect();
        assert_eq!(found, ["app:GET /a/{id}", "app:DELETE /a/{id}", "app:POST /old/b", ":PUT /c"]);
        let tokens = read(source);
        assert_eq!(extracted(&tokens, find(&tokens)[3].handler, "Query"), Some("Filter"));
    }
}
