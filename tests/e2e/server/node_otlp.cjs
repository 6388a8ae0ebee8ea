// One batch through OpenTelemetry's JSON exporter. Usage: node node_otlp.cjs URL AUTHORIZATION
const { OTLPLogExporter } = require("@opentelemetry/exporter-logs-otlp-http");
const { BatchLogRecordProcessor, LoggerProvider } = require("@opentelemetry/sdk-logs");

const [url, Authorization] = process.argv.slice(2);
const timeout = 60_000;
const exporter = new OTLPLogExporter({ url, headers: { Authorization }, timeoutMillis: timeout });
const batches = { exporter, scheduledDelayMillis: timeout, exportTimeoutMillis: timeout };
const provider = new LoggerProvider({ processors: [new BatchLogRecordProcessor(batches)] });
const logger = provider.getLogger("cart");

logger.emit({ body: "first" });
logger.emit({ body: "cut 😀".slice(0, -1) });
logger.emit({ body: "large", attributes: { a: 1e19, b: 1e21, c: -(2 ** 53), d: NaN } });
logger.emit({ body: "x".repeat(5 << 20) });
logger.emit({ body: "last" });
provider.shutdown();
