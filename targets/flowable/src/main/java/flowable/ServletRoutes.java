package flowable;

import java.util.LinkedHashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.springdoc.core.utils.SpringDocUtils;
import org.springdoc.webmvc.core.providers.SpringWebMvcProvider;
import org.springframework.boot.context.event.ApplicationReadyEvent;
import org.springframework.boot.web.servlet.ServletRegistrationBean;
import org.springframework.context.event.EventListener;
import org.springframework.stereotype.Component;
import org.springframework.web.method.HandlerMethod;
import org.springframework.web.servlet.DispatcherServlet;
import org.springframework.web.servlet.HandlerMapping;
import org.springframework.web.servlet.mvc.method.RequestMappingInfo;
import org.springframework.web.servlet.mvc.method.annotation.RequestMappingHandlerMapping;

/** Shows springdoc the routes of Flowable's APIs. Each API has its own servlet, where springdoc does not look. */
@Component
class ServletRoutes extends SpringWebMvcProvider {
    private final CompletableFuture<Void> ready = new CompletableFuture<>();

    @EventListener(ApplicationReadyEvent.class)
    void servletsStarted() {
        ready.complete(null);
    }

    @Override
    public Map<RequestMappingInfo, HandlerMethod> getHandlerMethods() {
        // Tomcat opens its port before it starts the servlets.
        ready.join();
        Map<RequestMappingInfo, HandlerMethod> routes = new LinkedHashMap<>();
        for (ServletRegistrationBean<?> bean : applicationContext.getBeansOfType(ServletRegistrationBean.class).values()) {
            String pattern = bean.getUrlMappings().iterator().next();
            if (!pattern.endsWith("-api/*") || !(bean.getServlet() instanceof DispatcherServlet servlet)) {
                continue;
            }
            for (HandlerMapping mapping : servlet.getHandlerMappings()) {
                if (mapping instanceof RequestMappingHandlerMapping annotated) {
                    addRoutes(pattern.replace("/*", ""), annotated, routes);
                }
            }
        }
        return routes;
    }

    private static void addRoutes(
            String prefix, RequestMappingHandlerMapping mapping, Map<RequestMappingInfo, HandlerMethod> routes) {
        RequestMappingInfo base = RequestMappingInfo.paths(prefix).options(mapping.getBuilderConfiguration()).build();
        mapping.getHandlerMethods().forEach((route, handler) -> {
            SpringDocUtils.getConfig().addRestControllers(handler.getBeanType());
            routes.put(base.combine(route), handler);
        });
    }
}
