package spanfuzz.agent.edges;

import static org.junit.jupiter.api.Assertions.assertEquals;

import java.util.Set;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.CsvSource;

class SelectionTest {
    private static Launch launch(String mainClass) {
        return new Launch("app", mainClass, "my app.jar", Set.of("com.acme", "de.vendor"));
    }

    @ParameterizedTest
    @CsvSource(textBlock = """
            true,  com.acme.App, shop.Cart,                        file:/work/classes/,                         false
            true,  com.acme.App, shop.Cart,                        file:/srv/my%20app.jar,                      false
            true,  com.acme.App, com.acme.reactor.Core,            file:/srv/lib/core.jar,                      false
            false, com.acme.App, net.unknown.Parser,               file:/srv/parser.jar,                        false
            false, com.acme.App, de.vendor.Parser,                 file:/srv/my%20app.jar,                      false
            false, com.acme.App, com.google.gson.Gson,             file:/srv/my%20app.jar,                      false
            false, com.acme.App, com.acme.libs.io.netty.Channel,   file:/srv/my%20app.jar,                      false
            false, com.acme.App, com.acme.shaded.unknown.Parser,   file:/srv/my%20app.jar,                      false
            true,  com.acme.App, shop.Cart,                        jar:nested:/a.jar/!BOOT-INF/classes/!/,      true
            true,  com.acme.App, shop.Cart,                        jar:file:/a.jar!/BOOT-INF/classes!/,         true
            true,  com.acme.App, com.acme.Core,                    jar:nested:/a.jar/!BOOT-INF/lib/core.jar!/,  true
            false, com.acme.App, net.unknown.Parser,               jar:nested:/a.jar/!BOOT-INF/lib/parse.jar!/, true
            false, com.acme.App, com.acme.App$$SpringCGLIB$$0,     file:/work/classes/,                         true
            true,  com.acme.App, net.unknown.Plugin,               file:/srv/plugins/one.jar,                   true
            true,  wiremock.Run, com.github.tomakehurst.Admin,     file:/srv/my%20app.jar,                      false
            false, wiremock.Run, wiremock.com.networknt.Schema,    file:/srv/my%20app.jar,                      false
            false, wiremock.Run, wiremock.jakarta.servlet.Filter,  file:/srv/my%20app.jar,                      false
            true,  org.apache.nifi.Main, org.apache.nifi.web.Api,  file:/srv/lib/web.jar,                       false
            false, org.apache.nifi.Main, org.apache.commons.Lang,  file:/srv/lib/lang.jar,                      false
            true,  org.springframework.samples.App, org.springframework.samples.Pet, file:/work/classes/,       false
            false, org.springframework.samples.App, org.springframework.web.Filter,  file:/srv/web.jar,         false
            false, org.apache.catalina.Main, org.apache.catalina.Host, file:/srv/my%20app.jar,                  false
            true,  org.apache.catalina.Main, shop.Cart,            file:/webapps/a/WEB-INF/classes/,            true
            false, org.apache.catalina.Main, net.unknown.Parser,   file:/webapps/a/WEB-INF/lib/parser.jar,      true
            """)
    void defaultIsTheApplication(boolean chosen, String mainClass, String name, String location, boolean nested) {
        assertEquals(chosen, new Selection(launch(mainClass), "", "").selects(name, location, nested));
    }

    @ParameterizedTest
    @CsvSource(delimiter = '|', textBlock = """
            true  | org.shop           | ''             | org.shop.deep.Cart
            false | org.shop           | ''             | org.shopping.Cart
            false | org.shop           | ''             | com.acme.App
            true  | a.b, org.shop.Cart | ''             | org.shop.Cart$Line
            true  | org.*.*Service     | ''             | org.shop.CartService
            false | org.shop.*         | org.shop.model | org.shop.model.Cart
            false | ''                 | *Test          | com.acme.AppTest
            true  | ''                 | *Test          | com.acme.App
            false | *                  | ''             | spanfuzz.agent.span.Span
            """)
    void patternsOverrideIt(boolean chosen, String include, String exclude, String name) {
        assertEquals(chosen, new Selection(launch("com.acme.App"), include, exclude).selects(name, "", false));
    }
}
