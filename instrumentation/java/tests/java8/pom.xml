<?xml version="1.0" encoding="UTF-8"?>
<!-- A Spring Boot 2 fat jar, on Tomcat 9, that runs on JDK 8 and 11. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>spanfuzz</groupId>
    <artifactId>tests</artifactId>
    <version>0.1.0</version>
  </parent>
  <artifactId>java8</artifactId>

  <properties>
    <maven.compiler.release>8</maven.compiler.release>
    <boot2.version>2.7.18</boot2.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.springframework.boot</groupId>
      <artifactId>spring-boot-starter-web</artifactId>
      <version>${boot2.version}</version>
    </dependency>
  </dependencies>

  <build>
    <plugins>
      <plugin>
        <groupId>org.springframework.boot</groupId>
        <artifactId>spring-boot-maven-plugin</artifactId>
        <version>${boot2.version}</version>
        <executions>
          <execution>
            <goals>
              <goal>repackage</goal>
            </goals>
          </execution>
        </executions>
      </plugin>
    </plugins>
  </build>
</project>
