# A Java service with its agent. Build it where the service's jar is, after the image `spanfuzz`.
FROM eclipse-temurin:21-jre
ARG JAR=target/service.jar
COPY --from=spanfuzz /opt/spanfuzz/spanfuzz-agent.jar /opt/spanfuzz/
COPY $JAR /service.jar
ENV JAVA_TOOL_OPTIONS=-javaagent:/opt/spanfuzz/spanfuzz-agent.jar
USER 10001:10001
ENTRYPOINT ["java", "-jar", "/service.jar"]
