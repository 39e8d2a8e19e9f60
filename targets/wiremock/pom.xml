<?xml version="1.0" encoding="UTF-8"?>
<!-- `mvn package` copies WireMock standalone, as released, to target/wiremock.jar. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spanfuzz.targets</groupId>
  <artifactId>wiremock</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>

  <dependencies>
    <dependency>
      <groupId>org.wiremock</groupId>
      <artifactId>wiremock-standalone</artifactId>
      <version>3.13.2</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <artifactId>maven-dependency-plugin</artifactId>
        <version>3.8.1</version>
        <executions>
          <execution>
            <phase>package</phase>
            <goals>
              <goal>copy</goal>
            </goals>
            <configuration>
              <artifactItems>
                <artifactItem>
                  <groupId>org.wiremock</groupId>
                  <artifactId>wiremock-standalone</artifactId>
                  <outputDirectory>${project.build.directory}</outputDirectory>
                  <destFileName>wiremock.jar</destFileName>
                </artifactItem>
              </artifactItems>
            </configuration>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
