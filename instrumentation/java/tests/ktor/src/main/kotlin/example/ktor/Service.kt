// Serves /WAY/WORK: it waits in that way, and then does the work.
package example.ktor

import io.ktor.http.HttpMethod
import io.ktor.server.engine.embeddedServer
import io.ktor.server.netty.Netty
import io.ktor.server.response.respondText
import io.ktor.server.routing.get
import io.ktor.server.routing.routing
import java.text.SimpleDateFormat
import java.time.format.DateTimeFormatter
import kotlinx.coroutines.CoroutineScope
import kotlinx.coroutines.Dispatchers
import kotlinx.coroutines.async
import kotlinx.coroutines.awaitCancellation
import kotlinx.coroutines.coroutineScope
import kotlinx.coroutines.delay
import kotlinx.coroutines.launch
import kotlinx.coroutines.sync.Mutex
import kotlinx.coroutines.sync.withLock
import kotlinx.coroutines.withContext

private val background = CoroutineScope(Dispatchers.Default)
private val mutex = Mutex()
private val listed = arrayOf("listed")
private val members = (1..1000).map { "member$it" }.toSet()

suspend fun main() {
    val server = embeddedServer(Netty, port = 0, host = "127.0.0.1") {
        routing { get("/{way}/{work}") { call.respondText(handle(call.parameters["way"]!!, call.parameters["work"]!!)) } }
    }
    println("listening on 127.0.0.1:" + server.start().engine.resolvedConnectors().first().port)
    awaitCancellation()
}

private suspend fun handle(way: String, work: String): String = when (way) {
    "delay" -> runLater(work)
    "blocking" -> withContext(Dispatchers.IO) { run(work) }
    "async" -> coroutineScope { async(Dispatchers.Default) { runLater(work) }.await() }
    "mutex" -> mutex.withLock { runLater(work) }
    "check" -> check(work).toString()
    else -> {
        background.launch { runLater(work) }
        "launched"
    }
}

private fun check(text: String) = listOf(
    text.startsWith("pre"),
    text.endsWith("post"),
    "inner" in text,
    text.equals("Blind", ignoreCase = true),
    text in listed,
    text in members,
    Regex("a+\\d").matches(text),
    runCatching { DateTimeFormatter.ofPattern("dd/MM/yy HH'h'").parse(text) },
    runCatching { SimpleDateFormat("yyyy.DDD").parse(text) },
    runCatching { text.toLong() },
    HttpMethod.parse(text),
)

private suspend fun runLater(work: String): String {
    delay(5)
    return run(work)
}

private fun run(work: String) = when (work) {
    "red" -> red()
    "green" -> green()
    "throw" -> fail()
    else -> blue()
}

private fun red() = "red"

private fun green() = "green"

private fun blue() = "blue"

private fun fail(): String = throw IllegalStateException("planted")
