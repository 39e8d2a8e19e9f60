/** A service that is a named module. */
module host {
    requires jdk.httpserver;
}
