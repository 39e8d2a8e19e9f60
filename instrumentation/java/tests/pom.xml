<?xml version="1.0" encoding="UTF-8"?>
<!-- `mvn verify` builds the agent and the services, then runs the suite. `mvn -N checkstyle:check` lints all Java. -->
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>spanfuzz</groupId>
  <artifactId>tests</artifactId>
  <version>0.1.0</version>
  <packaging>pom</packaging>

  <modules>
    <module>..</module>
    <module>java8</module>
    <module>ktor</module>
    <module>libraries</module>
    <module>protocols</module>
    <module>quarkus</module>
    <module>shaded</module>
    <module>spring</module>
    <module>vertx</module>
    <module>webflux</module>
    <module>suite</module>
  </modules>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
  </properties>

  <build>
    <finalName>${project.artifactId}</finalName>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.14.1</version>
        <configuration>
          <!-- A service that uses a shared class compiles it as its own, so that the agent gives it probes. -->
          <compilerArgs>
            <arg>-sourcepath</arg>
            <arg>${project.basedir}/../shared</arg>
            <arg>-implicit:class</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
        <configuration>
          <!-- Else a second build would shade the shaded jar. -->
          <forceCreation>true</forceCreation>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-checkstyle-plugin</artifactId>
        <version>3.6.0</version>
        <inherited>false</inherited>
        <configuration>
          <configLocation>${project.basedir}/../../../checkstyle.xml</configLocation>
          <sourceDirectories>
            <sourceDirectory>${project.basedir}/..</sourceDirectory>
            <sourceDirectory>${project.basedir}/../../../targets</sourceDirectory>
          </sourceDirectories>
          <excludes>**/target/**,**/module-info.java</excludes>
        </configuration>
        <dependencies>
          <dependency>
            <groupId>com.puppycrawl.tools</groupId>
            <artifactId>checkstyle</artifactId>
            <version>12.3.1</version>
          </dependency>
        </dependencies>
      </plugin>
    </plugins>
  </build>
</project>
