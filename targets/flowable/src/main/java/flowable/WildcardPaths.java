package flowable;

import io.swagger.v3.oas.models.OpenAPI;
import io.swagger.v3.oas.models.PathItem;
import io.swagger.v3.oas.models.media.StringSchema;
import io.swagger.v3.oas.models.parameters.PathParameter;
import java.util.List;
import org.springdoc.core.customizers.GlobalOpenApiCustomizer;
import org.springframework.stereotype.Component;

/** Replaces Spring's wildcard at the end of a path with a variable, since OpenAPI has no wildcards. */
@Component
class WildcardPaths implements GlobalOpenApiCustomizer {
    @Override
    public void customise(OpenAPI description) {
        for (String path : List.copyOf(description.getPaths().keySet())) {
            if (path.endsWith("/**")) {
                PathItem item = description.getPaths().remove(path);
                item.addParametersItem(new PathParameter().name("resourceName").schema(new StringSchema()));
                description.path(path.replace("**", "{resourceName}"), item);
            }
        }
    }
}
