package spanfuzz.agent.link;

import java.io.ByteArrayOutputStream;
import java.security.GeneralSecurityException;
import java.security.InvalidKeyException;
import java.security.KeyFactory;
import java.security.PrivateKey;
import java.security.PublicKey;
import java.security.Signature;
import java.security.SignatureException;
import java.security.spec.InvalidKeySpecException;
import java.security.spec.PKCS8EncodedKeySpec;
import java.util.Arrays;

/** Reads a key in PKCS #8, which is all that the JDK does, or in the older forms that many tools still write. */
final class PrivateKeys {
    private static final int SEQUENCE = 0x30;
    private static final int OCTET_STRING = 0x04;
    private static final byte[] VERSION_ZERO = {0x02, 1, 0};

    private PrivateKeys() {
    }

    /** Refuses a key that does not belong to the public one, which would otherwise fail every handshake. */
    static PrivateKey read(byte[] encoded, boolean isPkcs8, PublicKey owner) throws GeneralSecurityException {
        byte[] pkcs8 = isPkcs8 ? encoded : element(SEQUENCE, VERSION_ZERO, algorithm(owner), element(OCTET_STRING, encoded));
        try {
            PrivateKey key = KeyFactory.getInstance(owner.getAlgorithm()).generatePrivate(new PKCS8EncodedKeySpec(pkcs8));
            if (isPair(key, owner)) {
                return key;
            }
        } catch (InvalidKeySpecException | SignatureException misfit) {
            throw new InvalidKeyException("the key is damaged, or of another kind than the certificate's", misfit);
        }
        throw new InvalidKeyException("the key is not the certificate's");
    }

    private static boolean isPair(PrivateKey key, PublicKey owner) throws GeneralSecurityException {
        String kind = owner.getAlgorithm();
        Signature signature =
                Signature.getInstance(kind.equals("RSA") ? "SHA256withRSA" : kind.equals("EC") ? "SHA256withECDSA" : kind);
        signature.initSign(key);
        byte[] signed = signature.sign();
        signature.initVerify(owner);
        return signature.verify(signed);
    }

    /** What PKCS #8 adds to the older forms. A public key starts with the same. */
    private static byte[] algorithm(PublicKey owner) {
        byte[] encoded = owner.getEncoded();
        int start = encoded[1] < 0 ? 2 + (encoded[1] & 0x7f) : 2;
        return Arrays.copyOfRange(encoded, start, start + 2 + Math.max(encoded[start + 1], 0));
    }

    private static byte[] element(int tag, byte[]... parts) {
        int length = Arrays.stream(parts).mapToInt(part -> part.length).sum();
        ByteArrayOutputStream out = new ByteArrayOutputStream();
        out.write(tag);
        if (length > 0xff) {
            out.write(0x82);
            out.write(length >> 8);
        } else if (length > 0x7f) {
            out.write(0x81);
        }
        out.write(length);
        Arrays.stream(parts).forEach(part -> out.write(part, 0, part.length));
        return out.toByteArray();
    }
}
