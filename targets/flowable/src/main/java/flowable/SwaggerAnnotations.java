package flowable;

import io.swagger.annotations.ApiImplicitParam;
import io.swagger.annotations.ApiImplicitParams;
import io.swagger.annotations.ApiModelProperty;
import io.swagger.annotations.ApiOperation;
import io.swagger.annotations.ApiParam;
import io.swagger.v3.core.converter.AnnotatedType;
import io.swagger.v3.core.converter.ModelConverters;
import io.swagger.v3.oas.models.Components;
import io.swagger.v3.oas.models.Operation;
import io.swagger.v3.oas.models.media.BinarySchema;
import io.swagger.v3.oas.models.media.Content;
import io.swagger.v3.oas.models.media.MediaType;
import io.swagger.v3.oas.models.media.ObjectSchema;
import io.swagger.v3.oas.models.media.Schema;
import io.swagger.v3.oas.models.parameters.QueryParameter;
import io.swagger.v3.oas.models.parameters.RequestBody;
import java.lang.annotation.Annotation;
import java.util.ArrayList;
import java.util.List;
import java.util.Locale;
import org.springdoc.core.customizers.GlobalOperationComponentsCustomizer;
import org.springdoc.core.customizers.PropertyCustomizer;
import org.springframework.core.MethodParameter;
import org.springframework.stereotype.Component;
import org.springframework.util.ClassUtils;
import org.springframework.web.method.HandlerMethod;

/**
 * Copies Flowable's Swagger 1 annotations, which springdoc ignores, into the description. Many of its handlers read
 * the query and the body from the raw request, so only these annotations say what they take.
 */
@Component
class SwaggerAnnotations implements GlobalOperationComponentsCustomizer, PropertyCustomizer {
    @Override
    public Operation customize(Operation operation, HandlerMethod handler) {
        return operation;
    }

    @Override
    public Operation customize(Operation operation, Components components, HandlerMethod handler) {
        ApiOperation about = handler.getMethodAnnotation(ApiOperation.class);
        if (about != null) {
            operation.summary(about.value()).description(about.notes());
        }
        if (operation.getParameters() == null) {
            operation.setParameters(new ArrayList<>());
        }
        for (MethodParameter parameter : handler.getMethodParameters()) {
            ApiParam annotation = parameter.getParameterAnnotation(ApiParam.class);
            if (annotation != null && annotation.hidden()) {
                operation.getParameters().removeIf(it -> it.getName().equals(parameter.getParameter().getName()));
            }
        }
        ApiImplicitParams implicit = handler.getMethodAnnotation(ApiImplicitParams.class);
        if (implicit != null) {
            addParameters(operation, components, implicit.value());
        }
        return operation;
    }

    @Override
    public Schema<?> customize(Schema property, AnnotatedType type) {
        if (property == null || property.get$ref() != null || type.getCtxAnnotations() == null) {
            return property;
        }
        for (Annotation annotation : type.getCtxAnnotations()) {
            if (annotation instanceof ApiModelProperty about && !about.value().isEmpty()) {
                property.setDescription(about.value());
            }
            if (annotation instanceof ApiModelProperty about && !about.example().isEmpty()) {
                property.setExample(about.example());
            }
        }
        return property;
    }

    private static void addParameters(Operation operation, Components components, ApiImplicitParam[] parameters) {
        ObjectSchema form = new ObjectSchema();
        for (ApiImplicitParam parameter : parameters) {
            switch (parameter.paramType()) {
                case "query" -> {
                    operation.getParameters().removeIf(it -> it.getName().equals(parameter.name()));
                    operation.addParametersItem(new QueryParameter().name(parameter.name())
                        .description(parameter.value()).required(parameter.required()).schema(scalar(parameter)));
                }
                case "form" -> {
                    form.addProperty(parameter.name(), scalar(parameter));
                    if (parameter.required()) {
                        form.addRequiredItem(parameter.name());
                    }
                }
                case "body" -> addBody(operation, "application/json", model(parameter, components));
                default -> { }
            }
        }
        if (form.getProperties() != null) {
            addBody(operation, "multipart/form-data", form);
        }
    }

    private static void addBody(Operation operation, String mediaType, Schema<?> schema) {
        if (operation.getRequestBody() == null) {
            operation.setRequestBody(new RequestBody().required(true).content(new Content()));
        }
        operation.getRequestBody().getContent().addMediaType(mediaType, new MediaType().schema(schema));
    }

    private static Schema<?> model(ApiImplicitParam parameter, Components components) {
        String name = parameter.type().isEmpty() ? parameter.dataType() : parameter.type();
        if (!ClassUtils.isPresent(name, null)) {
            return new ObjectSchema();
        }
        AnnotatedType type = new AnnotatedType(ClassUtils.resolveClassName(name, null)).resolveAsRef(true);
        var resolved = ModelConverters.getInstance().resolveAsResolvedSchema(type);
        resolved.referencedSchemas.forEach(components::addSchemas);
        return resolved.schema;
    }

    private static Schema<?> scalar(ApiImplicitParam parameter) {
        Schema<String> schema = new Schema<>();
        switch (parameter.dataType().toLowerCase(Locale.ROOT)) {
            case "file" -> {
                return new BinarySchema();
            }
            case "boolean" -> schema.setType("boolean");
            case "integer", "int", "long" -> schema.setType("integer");
            case "date-time", "date" -> schema.type("string").setFormat("date-time");
            default -> schema.setType("string");
        }
        if (!parameter.format().isEmpty()) {
            schema.setFormat(parameter.format());
        }
        if (!parameter.allowableValues().isEmpty()) {
            schema.setEnum(List.of(parameter.allowableValues().trim().split("\\s*,\\s*")));
        }
        if (!parameter.example().isEmpty()) {
            schema.setExample(parameter.example());
        }
        return schema;
    }
}
