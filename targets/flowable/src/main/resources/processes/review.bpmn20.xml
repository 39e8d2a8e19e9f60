<?xml version="1.0" encoding="UTF-8"?>
<!-- Deployed at start. Most operations need a process definition, and the description has no example of one. -->
<definitions xmlns="http://www.omg.org/spec/BPMN/20100524/MODEL" targetNamespace="http://example.test/processes">
  <process id="review" name="Review" isExecutable="true">
    <startEvent id="start"/>
    <sequenceFlow id="toReview" sourceRef="start" targetRef="reviewTask"/>
    <userTask id="reviewTask" name="Review the document"/>
    <sequenceFlow id="toEnd" sourceRef="reviewTask" targetRef="end"/>
    <endEvent id="end"/>
  </process>
</definitions>
