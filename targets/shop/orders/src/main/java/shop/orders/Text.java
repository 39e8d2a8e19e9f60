package shop.orders;

/** Checks on text that the service passes on. */
final class Text {
    private Text() { }

    /** JSON can spell half of a surrogate pair, which has no form in UTF-8. */
    static boolean isWhole(String text) {
        return text.codePoints().noneMatch(point -> Character.getType(point) == Character.SURROGATE);
    }
}
