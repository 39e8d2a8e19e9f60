//! Finds the routes that a file declares: `.route("/a", get(f).post(g))`, and `#[get("/a")]`.

use super::tokens::Token::{self, Group, Mark, Text, Word};

const METHODS: [&str; 5] = ["get", "post", "put", "patch", "delete"];

#[derive(Debug, PartialEq)]
pub struct Route<'a> {
    /// The function that builds the router, which may be mounted anywhere. It is empty for an attribute.
    pub function: &'a str,
    pub operation: String,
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
                let operations = methods_of(handlers).map(|method| format!("{method} {prefix}{path}"));
                routes.extend(operations.map(|operation| Route { function, operation }));
            }
            (Some(path), _) if callee == "nest" => scan(inner, function, &format!("{prefix}{path}"), routes),
            (_, [Word(_), Group('(', arguments)]) if tokens[..at].ends_with(&[Mark('#')]) => {
                if let (Some(method), Some(path)) = (methods_of(inner).next(), path_of(arguments)) {
                    routes.push(Route { function: "", operation: format!("{method} {path}") });
                }
            }
            _ => scan(inner, function, prefix, routes),
        }
        if *bracket == '{' {
            function = outer_function;
        }
    }
}

fn path_of<'a>(arguments: &'a [Token]) -> Option<&'a str> {
    let Some(Text(path)) = arguments.first() else { return None };
    str::from_utf8(path).ok().filter(|path| path.starts_with('/') && !path.contains(char::is_whitespace))
}

fn methods_of(tokens: &[Token]) -> impl Iterator<Item = String> {
    tokens.windows(2).filter_map(|pair| match pair {
        [Word(name), Group('(', _)] if METHODS.contains(name) => Some(name.to_uppercase()),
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
            async fn replace() {}
        "#;
        let found: Vec<_> =
            find(&read(source)).iter().map(|it| format!("{}:{}", it.function, it.operation)).collect();
        assert_eq!(found, ["app:GET /a/{id}", "app:DELETE /a/{id}", "app:POST /old/b", ":PUT /c"]);
    }
}
