import java.nio.file.Files;
import java.nio.file.Path;
import java.util.stream.IntStream;

public class Sum {
    public static void main(String[] arguments) throws Exception {
        Path file = Files.createTempFile("sum", null);
        Files.writeString(file, IntStream.rangeClosed(1, 1000).parallel().sum() + " ");
        Process child = new ProcessBuilder("echo", "from a child").start();
        System.out.print(Files.readString(file) + new String(child.getInputStream().readAllBytes()));
        System.exit(child.waitFor());
    }
}
