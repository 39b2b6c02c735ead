//! What the fuzz tests check in rendered HTML.

/// Panics if `html` has an element or an attribute that is not listed, or a link that does not
/// lead to a web page. The lists are names with spaces between them.
pub(super) fn assert_has_only(html: &str, elements: &str, attributes: &str) {
    let is_among = |name: &str, names: &str| names.split(' ').any(|it| it == name);
    for rest in html.split('<').skip(1) {
        let (tag, _) = rest.split_once('>').expect("a tag that does not end");
        // Every second piece is the value of an attribute.
        let pieces = Vec::from_iter(tag.split('"'));
        assert_eq!(pieces.len() % 2, 1, "an open quote in <{tag}>");

        let mut names = pieces
            .iter()
            .step_by(2)
            .flat_map(|piece| piece.split([' ', '=', '/']))
            .filter(|name| !name.is_empty());
        assert!(names.next().is_some_and(|name| is_among(name, elements)), "<{tag}>");
        assert!(names.all(|name| is_among(name, attributes)), "<{tag}>");

        for pair in pieces.chunks(2) {
            if let [name, value] = pair
                && name.ends_with("href=")
            {
                let link = value.to_ascii_lowercase();
                assert!(link.starts_with("http://") || link.starts_with("https://"), "<{tag}>");
            }
        }
    }
}
