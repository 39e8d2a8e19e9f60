package spanfuzz.agent.link;

import java.io.ByteArrayInputStream;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;
import java.security.GeneralSecurityException;
import java.security.KeyStore;
import java.security.PrivateKey;
import java.security.cert.Certificate;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.util.ArrayList;
import java.util.Base64;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import java.util.stream.Stream;
import javax.net.ssl.KeyManagerFactory;
import javax.net.ssl.SSLContext;
import javax.net.ssl.SSLEngine;
import javax.net.ssl.TrustManager;

/** The agent's certificate and key, in a TLS context of its own, which leaves the service's default alone. */
public final class Identity {
    private static final int MAX_FILE = 1 << 20;
    private static final Pattern BLOCK = Pattern.compile("-----BEGIN ([A-Z ]+)-----([A-Za-z0-9+/=\\s]+)-----END");

    private final SSLContext context;

    private Identity(SSLContext context) {
        this.context = context;
    }

    /** Null for a link in plain text, which is when neither file is named. */
    public static Identity load(String certFile, String keyFile) throws IOException {
        if (certFile.isEmpty() && keyFile.isEmpty()) {
            return null;
        }
        if (certFile.isEmpty() || keyFile.isEmpty()) {
            throw new IOException("TLS needs both SPANFUZZ_TLS_CERT and SPANFUZZ_TLS_KEY");
        }
        try {
            Certificate[] chain = chain(certFile);
            return new Identity(context(chain, key(keyFile, chain[0])));
        } catch (IOException | GeneralSecurityException | IllegalArgumentException failure) {
            throw new IOException("cannot use SPANFUZZ_TLS_CERT=" + certFile + " with SPANFUZZ_TLS_KEY=" + keyFile + ": "
                    + failure.getMessage() + "; give a certificate and its unencrypted key, in PEM", failure);
        }
    }

    Wire secure(PlainWire socket) {
        SSLEngine engine = context.createSSLEngine();
        engine.setUseClientMode(false);
        // Early updates of Java 8 lack TLS 1.3.
        engine.setEnabledProtocols(Stream.of(engine.getSupportedProtocols()).filter(name -> name.matches("TLSv1\\.[23]"))
                .toArray(String[]::new));
        return new TlsWire(socket, engine);
    }

    private static Certificate[] chain(String file) throws IOException, CertificateException {
        List<Certificate> chain = new ArrayList<>();
        for (Matcher block = blocks(file); block.find();) {
            if (block.group(1).equals("CERTIFICATE")) {
                InputStream encoded = new ByteArrayInputStream(content(block));
                chain.add(CertificateFactory.getInstance("X.509").generateCertificate(encoded));
            }
        }
        if (chain.isEmpty()) {
            throw new IOException(file + " holds no certificate");
        }
        return chain.toArray(new Certificate[0]);
    }

    private static PrivateKey key(String file, Certificate owner) throws IOException, GeneralSecurityException {
        for (Matcher block = blocks(file); block.find();) {
            if (block.group(1).matches("(RSA |EC )?PRIVATE KEY")) {
                return PrivateKeys.read(content(block), block.group(1).equals("PRIVATE KEY"), owner.getPublicKey());
            }
        }
        throw new IOException(file + " holds no key");
    }

    private static Matcher blocks(String file) throws IOException {
        try (InputStream stream = new FileInputStream(file)) {
            byte[] bytes = new byte[MAX_FILE];
            int size = 0;
            for (int read = 0; read >= 0 && size < MAX_FILE; size += Math.max(read, 0)) {
                read = stream.read(bytes, size, MAX_FILE - size);
            }
            return BLOCK.matcher(new String(bytes, 0, size, StandardCharsets.ISO_8859_1));
        }
    }

    private static byte[] content(Matcher block) {
        return Base64.getMimeDecoder().decode(block.group(2));
    }

    private static SSLContext context(Certificate[] chain, PrivateKey key) throws IOException, GeneralSecurityException {
        // The store is never written, so its password protects nothing. PKCS #12 would spend time on it.
        char[] password = {'-'};
        KeyStore store = KeyStore.getInstance("JKS");
        store.load(null, null);
        store.setKeyEntry("agent", key, password, chain);
        KeyManagerFactory keys = KeyManagerFactory.getInstance("SunX509");
        keys.init(store, password);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(keys.getKeyManagers(), new TrustManager[0], null);
        context.getServerSessionContext().setSessionCacheSize(1);
        return context;
    }
}
